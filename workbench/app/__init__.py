"""The Streamlit app: one module per page, shared widgets, and the scripts in browser/."""
