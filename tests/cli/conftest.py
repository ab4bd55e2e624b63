import pytest

from localmethods.cli import run


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            run([str(each) for each in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return call
