import json

import pytest

from clang_tidy import ClangTidy

FILES = {
    ".clang-tidy": "{Checks: '-*,modernize-use-nullptr', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}",
    "environment.yml": "",
    "server/main.cc": '#include "server/outer.h"\n#define LATER "server/later.h"\n',
    "server/outer.h": '#include "inner.h"\n#include "generated.h"\n',
    "server/inner.h": "",
    "server/later.h": "",
    "server/unrelated.h": "",
    "build/proto/generated.h": "",
}


def checkout(root, cache, flags=""):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    source = root / "server/main.cc"
    command = f"c++ {flags} -I{root} -I{root}/build/proto -c {source}"
    entry = {"directory": str(root / "build"), "file": str(source), "command": command}
    (root / "build/compile_commands.json").write_text(json.dumps([entry]))
    return ClangTidy(root, root / "build", cache), source


@pytest.mark.parametrize("name", FILES)
def test_key_follows_exactly_the_files_that_matter(tmp_path, name):
    tidy, source = checkout(tmp_path, tmp_path / "cache")
    before = tidy.cache_key(source)
    (tmp_path / name).write_text(FILES[name] + "\n")
    assert (tidy.cache_key(source) == before) == (name == "server/unrelated.h")


def test_a_pass_holds_in_another_checkout_but_not_with_other_flags(tmp_path, capsys):
    for folder, flags, runs in (("first", "", True), ("second", "", False), ("third", "-DX", True)):
        tidy, source = checkout(tmp_path / folder, tmp_path / "cache", flags)
        assert tidy.check([source])
        assert ("clang-tidy server/main.cc" in capsys.readouterr().out) == runs


def test_a_finding_fails_every_time(tmp_path, capsys):
    tidy, source = checkout(tmp_path, tmp_path / "cache")
    (tmp_path / "server/inner.h").write_text("int* pointer = 0;\n")
    for _ in range(2):
        assert not tidy.check([source])
        assert "modernize-use-nullptr" in capsys.readouterr().out
