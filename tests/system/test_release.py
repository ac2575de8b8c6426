"""The release archive, unpacked away from the checkout."""

import hashlib
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import REPOSITORY, Server, get, wait_for


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = Path(subprocess.check_output([REPOSITORY / "scripts/release", folder], text=True).strip())
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert Path(f"{archive}.sha256").read_text().split() == [checksum, archive.name]
    with tarfile.open(archive) as packed:
        assert {(member.uid, member.mode & 0o022) for member in packed} == {(0, 0)}
    subprocess.run(["tar", "-xzf", archive, "--strip-components=1", "-C", folder], check=True)
    return folder


def test_it_runs_the_demo_and_serves_every_file_of_the_console(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("STIPULE", str(prefix / "bin/stipule"))
    console = REPOSITORY / "server/api/console"
    with Server(tmp_path, "demo") as demo:
        wait_for(lambda: demo.messages("orders"), "the first orders")
        assert get(demo.url) == (console / "index.html").read_text()
        for file in console.rglob("*"):
            if file.suffix in (".js", ".css", ".svg"):
                assert get(f"{demo.url}/assets/{file.relative_to(console)}") == file.read_text()


def test_bash_completes_a_flag(prefix):
    script = 'source "$0"; COMP_WORDS=(stipule serve --bro) COMP_CWORD=2; _stipule stipule --bro serve; echo $COMPREPLY'
    completions = prefix / "share/bash-completion/completions/stipule"
    assert subprocess.check_output(["bash", "-c", script, completions], text=True) == "--brokers\n"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("man/man1/stipule.1", r"stipule\-serve(1)"),
        ("man/man1/stipule-serve.1", r"\-\-brokers"),
        ("zsh/site-functions/_stipule", "#compdef stipule"),
        ("fish/vendor_completions.d/stipule.fish", "complete -c stipule"),
        ("doc/stipule/LICENSE", "Apache License"),
        ("doc/stipule/uplot.LICENSE", "MIT License"),
    ],
)
def test_it_holds(prefix, file, text):
    assert text in (prefix / "share" / file).read_text()
