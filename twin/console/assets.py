"""The page's static files. plotly.js comes from the plotly package, so the page needs no internet access."""

from importlib.resources import files as package_files

PAGE_DIRECTORY = package_files("graphtsc.twin.console") / "page"
CORE_FILES = ("style.css", "dom.js", "charts.js", "client.js", "shell.js")
VIEW_PREFIX = "view-"


def load_assets() -> dict[str, tuple[str, str]]:
    """Map each file name to its text and media type, in load order: `CORE_FILES`, other shared files, then views."""
    found = sorted((path.name for path in PAGE_DIRECTORY.iterdir()), key=lambda n: (n.startswith(VIEW_PREFIX), n))
    plotly = package_files("plotly") / "package_data" / "plotly.min.js"
    assets = {"plotly.js": (plotly.read_text("utf-8"), "text/javascript")}
    for name in dict.fromkeys((*CORE_FILES, *found)):
        if name.endswith(".css"):
            assets[name] = (PAGE_DIRECTORY / name).read_text("utf-8"), "text/css"
        elif name.endswith(".js"):
            text = (PAGE_DIRECTORY / name).read_text("utf-8")
            # The block gives each view its own scope. ES modules cannot import each other within one HTML file.
            scoped_text = f'"use strict"; {{ {text}\n}}' if name.startswith(VIEW_PREFIX) else text
            assets[name] = scoped_text, "text/javascript"
    return assets


def render_page(*, inline: bool, saved_json: str = "") -> str:
    """With `inline`, the page is a single file that reads its API responses from `saved_json`."""
    escaped_json = saved_json.replace("<", "\\u003c")
    tags = [f'<script type="application/json" id="saved">{escaped_json}</script>'] if inline else []
    for name, (text, media_type) in load_assets().items():
        if media_type == "text/css":
            tags.append(f"<style>{text}</style>" if inline else f'<link rel="stylesheet" href="{name}">')
        else:
            tags.append(f"<script>{text}</script>" if inline else f'<script src="{name}"></script>')
    return (PAGE_DIRECTORY / "index.html").read_text("utf-8").replace("<!-- files -->", "\n".join(tags))
