"""Runs the code blocks of a page of the manual, and returns the page with their real output."""

import contextlib
import doctest
import io
import json
import re
import subprocess
from pathlib import Path

from conftest import ROOT

# A block, with the comment that may stand on the line before it.
BLOCK = re.compile(r"^(<!-- [^\n]* -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# Stand-ins for the README's two set-up commands, which started these tests.
SET_UP = {"cargo run --release -p shardc --": "shardc", "\nscripts/test\n": "\n"}
DURATION = re.compile(r"in \d+\.\d\d s")


def run_page(text):
    """Runs the blocks in order, in the working folder. Python's blocks share their variables."""
    names = {}
    runners = {"console": run_console, "pycon": run_pycon, "python": run_python}
    runners |= {"sh": run_shell, "rust": run_rust}

    def run(match):
        comment, language, code = match.groups()
        if comment or language in {"text", "json"}:
            return match[0]
        shown = runners[language](code, names)
        return f"```{language}\n{shown or code}```"

    return BLOCK.sub(run, text)


def run_console(code, _):
    shown = ""
    for command in re.findall(r"^\$ .*\n(?:> .*\n)*", code, re.MULTILINE):
        script = re.sub(r"^[$>] ", "", command, flags=re.MULTILINE)
        done = subprocess.run(["sh", "-c", f"exec 2>&1\n{script}"], stdout=subprocess.PIPE)
        output = done.stdout.decode().replace(str(Path.cwd()), "/home/me")
        assert done.returncode == 0 or output.startswith("error: "), command
        shown += command + DURATION.sub("in 0.01 s", output)
    return shown


def run_pycon(code, names):
    shown = ""
    prompts = "".join(re.findall(r"^(?:>>>|\.\.\.) .*\n", code, re.MULTILINE))
    for example in doctest.DocTestParser().get_examples(prompts):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(example.source, "<manual>", "single"), names)
        shown += ">>> " + "... ".join(example.source.splitlines(keepends=True)) + output.getvalue()
    return shown


def run_python(code, names):
    exec(code, names)


def run_shell(code, _):
    for line, stand_in in SET_UP.items():
        code = code.replace(line, stand_in)
    subprocess.run(["sh", "-exc", code], check=True)


def run_rust(code, _):
    # Link against the libraries that scripts/test has built.
    cargo = ["cargo", "test", "--locked", "--no-run", "--message-format=json"]
    built = map(json.loads, subprocess.check_output(cargo, cwd=ROOT).splitlines())
    files = {m["target"]["name"]: f for m in built for f in m.get("filenames", []) if ".rlib" in f}
    main = f"fn main() -> Result<(), Box<dyn std::error::Error>> {{ {code} Ok(()) }}"
    Path("manual.rs").write_text(main)
    flags = [f"--extern={name}={files[name]}" for name in ["shardc", "shardc_reader"]]
    flags += ["-L", Path(files["serde"]).parent, "--edition=2024", "-Cstrip=debuginfo"]
    subprocess.run(["rustc", *flags, "manual.rs"], check=True)
    subprocess.run("./manual", check=True)
