"""`workbench demo`, `init`, `app` and `serve`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli.options import ModelOption, OptionalProjectOption, require_project_or_model
from workbench.cli.output import print_messages

DEMO_DIRECTORY = Path("workbench-demo")
DEFAULT_PROJECT_DIRECTORY = Path("workbench-project")

PortOption = Annotated[
    int | None,
    Option(
        "--port", min=0, max=65535, metavar="N", help="Default: 8501, or another if that is taken."
    ),
]
BrowserOption = Annotated[
    bool, Option("--browser/--no-browser", help="Open the app in a web browser.")
]
TokenOption = Annotated[
    bool,
    Option(
        "--token/--no-token",
        help="Require a token. --no-token lets in every account on this machine.",
    ),
]
HostOption = Annotated[
    str,
    Option(
        "--host",
        metavar="ADDRESS",
        help="Where to listen. Any other address needs a team's token.",
    ),
]
TokenFileOption = Annotated[
    Path | None,
    Option(
        "--token-file",
        metavar="FILE",
        help="Holds the token. Default: $WORKBENCH_TOKEN, or else your personal token.",
    ),
]
PublicUrlOption = Annotated[
    str | None,
    Option(
        "--public-url",
        metavar="URL",
        help="The address that people use, such as a reverse proxy's.",
    ),
]
OpenRefineOption = Annotated[
    list[str] | None,
    Option(
        "--openrefine",
        metavar="URL",
        help="OpenRefine's address, if not port 3333. Repeat it for more.",
    ),
]


def serve_demo(
    project: Annotated[
        Path, Option("--project", metavar="DIR", help="Where to keep it.")
    ] = DEMO_DIRECTORY,
    port: PortOption = None,
    browser: BrowserOption = True,
    token: TokenOption = True,
) -> None:
    """Open the app on a sample project."""
    from workbench.project.services.demo import open_demo_project
    from workbench.server.access import AccessPolicy
    from workbench.server.hosting import serve

    access = AccessPolicy.from_options(use_token=token)
    serve(open_demo_project(project), access, port=port, open_browser=browser)


def create_project(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to make the project in.")],
    kind: Annotated[
        str | None,
        Option(
            "--kind",
            metavar="KIND",
            help="A starter kind such as company or person, or a name for yours.",
        ),
    ] = None,
    parts: Annotated[
        str | None,
        Option(
            "--parts",
            metavar="A,B",
            help="The parts of a kind of your own, such as brand,model,size.",
        ),
    ] = None,
) -> None:
    """Make a project."""
    from workbench.project.project import Project

    part_names = (
        None if parts is None else [part.strip() for part in parts.split(",") if part.strip()]
    )
    Project.create(folder, kind=kind, parts=part_names)
    print_messages(
        f"Made a project. Open it with: workbench app --project {shlex.quote(str(folder))}"
    )


def serve_app(
    project: Annotated[
        Path | None,
        Option(
            "--project",
            metavar="DIR",
            help="The project's folder. Default: this one if it is a project, or "
            f"{DEFAULT_PROJECT_DIRECTORY}.",
        ),
    ] = None,
    port: PortOption = None,
    browser: BrowserOption = True,
    token: TokenOption = True,
    host: HostOption = "127.0.0.1",
    token_file: TokenFileOption = None,
    public_url: PublicUrlOption = None,
    openrefine: OpenRefineOption = None,
) -> None:
    """Open the app on a project, which is made if it is new."""
    from workbench.server.access import AccessPolicy

    access = AccessPolicy.from_options(
        host, token_file, public_url, openrefine or (), use_token=token
    )

    from workbench.project.project import Project
    from workbench.server.hosting import serve

    directory = project or (Path() if Project.exists(Path()) else DEFAULT_PROJECT_DIRECTORY)
    serve(Project.open_or_create(directory), access, port=port, open_browser=browser)


def serve_api(
    project: OptionalProjectOption = None,
    model: ModelOption = None,
    port: PortOption = None,
    token: TokenOption = True,
    host: HostOption = "127.0.0.1",
    token_file: TokenFileOption = None,
    public_url: PublicUrlOption = None,
    openrefine: OpenRefineOption = None,
) -> None:
    """Serve the JSON and reconciliation routes of a project or a model, without the pages."""
    from workbench.server.access import AccessPolicy
    from workbench.server.service import serve_routes

    access = AccessPolicy.from_options(
        host, token_file, public_url, openrefine or (), use_token=token
    )
    serve_routes(require_project_or_model(project, model), access, port=port)
