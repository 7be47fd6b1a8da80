"""Quoting, scripts, variables and names, which need no Windows."""

import pytest

from gridagent.platforms.windows import commands, variables
from gridconsole.formats import windows

SYSTEM = r"C:\Windows\System32"


def code_for(program, *arguments, **options):
    executable, line = commands.command_line(program, arguments, SYSTEM, **options)
    assert executable == SYSTEM + r"\cmd.exe"
    return line.removeprefix(f'"{executable}" /d /e:on /v:off /s /c "').removesuffix('"')


@pytest.mark.parametrize(
    ("argument", "written"),
    [
        (r"C:\data\in-1.txt", r"C:\data\in-1.txt"),
        ("", '""'),
        ("a=b,c", '"a=b,c"'),
        ("a&calc", '"a&calc"'),
        ('"&calc&"', '"""&calc&"""'),
        ("my folder\\", '"my folder\\\\"'),
        ('a\\"b', '"a\\\\""b"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
    ],
)
def test_an_argument_of_a_batch_file_stays_text(argument, written):
    assert code_for(r"C:\my jobs\a.BAT", argument) == rf'"C:\my jobs\a.BAT" {written}'


@pytest.mark.parametrize("argument", ["a\nb", "a\rb", "x" * 9000])
def test_what_cmd_would_cut_short_is_refused(argument):
    with pytest.raises(ValueError, match=r"cmd\.exe"):
        code_for("a.cmd", argument)


def test_what_follows_cmd_c_is_code():
    assert code_for(SYSTEM + r"\cmd.exe", "/C", 'echo "%OS%" & dir') == 'echo "%OS%" & dir'
    assert code_for(SYSTEM + r"\cmd.exe", "/c", "type", "my file") == 'type "my file"'
    assert code_for("a.bat", start_in=r"\\server\a&b") == r'pushd "\\server\a&b" && "a.bat"'


def test_a_powershell_file_is_given_its_arguments_as_a_program_is():
    executable, line = commands.command_line(r"C:\a b.ps1", ["$x; y", 'q"'], SYSTEM)
    assert line == rf'{executable} -NoProfile -NonInteractive -ExecutionPolicy Bypass -File "C:\a b.ps1" "$x; y" q\"'


def test_a_scripts_first_line_chooses_what_runs_it():
    assert commands.script_for("#!cmd\necho é\r\nexit\n") == ("script.bat", "echo é\r\nexit\r\n".encode(), [])
    name, content, interpreter = commands.script_for("#!/usr/bin/env pwsh\n1")
    assert (name, content[:5], interpreter[0], interpreter[-1]) == ("script.ps1", b"\xef\xbb\xbf#!", "pwsh", "-File")
    assert commands.script_for('#!"C:\\My R\\Rscript.exe" -q\n').interpreter == [r"C:\My R\Rscript.exe", "-q"]


@pytest.mark.parametrize(
    ("name", "script", "sent"),
    [
        ("job.BAT", "dir\n", "#!cmd\ndir\n"),
        ("job.cmd", "@echo off\n", "@echo off\n"),
        ("job.ps1", "dir\n", "#!powershell\ndir\n"),
        ("job.ps1", "#!pwsh\n", "#!pwsh\n"),
        ("job.sh", "ls\n", "ls\n"),
    ],
)
def test_a_script_keeps_what_its_name_said(name, script, sent):
    assert windows.with_interpreter(name, script) == sent


def test_variables_ignore_case_and_unix_places_are_left_out():
    account = {"Path": r"C:\Windows", "Temp": r"C:\Temp"}
    given = {"PATH": r"D:\tool;/usr/bin:/bin", "TEMP": r"C:\scratch", "PYTHONHOME": "/usr", "Flags": "/O2"}
    assert variables.merged(account, given) == {"Flags": "/O2", "PATH": r"D:\tool;C:\Windows", "TEMP": r"C:\scratch"}


def test_names_that_windows_would_take_for_something_else():
    assert all(map(windows.fault_of_name, ["nul", "COM1.txt", "aux .c", "a:b", "a.", "a ", "a?", "a\\b", "a\n"]))
    assert not any(map(windows.fault_of_name, ["null", "com10", ".git", "a b.txt", "é"]))
