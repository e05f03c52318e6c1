"""The command line as a real process: exit codes, arguments, output streams and the environment."""

import pytest
from processes import SAMPLE, assert_error, hash_directory, run_process


@pytest.mark.parametrize(("command_line", "exit_code"), [("recommend nobody", 1), ("recommend 1 --color", 2)])
def test_process_exits_with_the_error_code(path, command_line, exit_code):
    assert_error(run_process(*command_line.split(), "--db", path), code=exit_code)


def test_non_utf8_argument_exits_with_code_2(path):
    result = run_process("recommend", "caf\udce9", "--db", path)
    assert_error(result, "caf?", "UTF-8", code=2)


def test_notes_are_printed_to_stderr(path):
    result = run_process("info", "--db", path)
    assert result.column("users") == ["300"]
    assert "recduck fit" in result.err


def test_tmpdir_accepts_special_characters(tmp_path):
    (directory := tmp_path / 'it\'s "q"; --{0}{x} %s 100%[ab]*md:é 日本#a?b=ca\\n').mkdir()
    assert len(run_process("recommend", 1, "--data", SAMPLE, env={"TMPDIR": directory}).rows) == 10
    assert hash_directory(directory) == {}
