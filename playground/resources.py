"""Where the files that ship with the package are."""

from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = PACKAGE if (PACKAGE / "assets").is_dir() else PACKAGE.parent

ASSETS = _ROOT / "assets"
CATALOGUE = _ROOT / "models.yaml"
#: An example for speech models, spoken by espeak-ng.
SPEECH = ASSETS / "audio" / "speech.flac"


def plotly_script() -> Path:
    """The copy in Plotly's wheel, found without the half second that importing the package takes."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
