"""What the pages share with the HTTP routes, which must load without Streamlit."""

from pathlib import Path

BROWSER_DIRECTORY = Path(__file__).with_name("browser")
AUTHOR_COOKIE = "workbench_author"
AUTHOR_COOKIE_MAX_AGE = 400 * 24 * 3600  # browsers' maximum cookie age; every visit renews it
