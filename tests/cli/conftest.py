import pytest

from playground.cli import main


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process. Returns its exit code, stdout and stderr."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return run
