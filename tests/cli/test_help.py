import pytest


@pytest.mark.parametrize("command", ["inspect", "generate", "explain", "settings"])
def test_a_commands_own_flags_come_before_the_long_list_of_settings(cli, command):
    code, out, _ = cli(command, "--help")
    assert code == 0
    assert out.index("\n  --json ") < out.index("\n  --preset ")
