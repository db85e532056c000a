"""Files as people save them: the clean file's result, or a refusal that says why."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("a.html", '<meta name="roles" content="hr">'),
        ("a.html", '<meta name="gorup" content="hr">'),
        ("a.html", '<meta name="dc.groups" content="hr">'),
        ("a.html", '<meta name="public" content="false">'),
        ("a.html", "<!-- groups: hr -->"),
        ("a.md", "---\ngroups hr\n---"),
        ("a.md", "---\n- groups: hr\n---"),
        ("a.md", "--- groups: hr ---"),
        ("a.md", "--\nroles: hr\n--"),
        ("a.md", "---\ngroup:\n---"),
        ("a.md", "**Groups:** hr"),
    ],
)
def test_access_stated_in_a_form_with_no_effect_is_refused(refused, name, head):
    assert "group" in refused(name, f"{head}\nBody.")


def test_meta_tags_restrict_a_page_and_never_open_it(accepted):
    assert accepted("a.html", '<meta property="groups" content="hr"><p>Body.').groups == ("hr",)
    tags = '<meta name="public" content="true"><meta property="og:restrictions:age" content="18">'
    assert not accepted("a.html", f"{tags}<p>Body.").public


def test_numbers_in_a_table_of_documents_are_read_or_refused(upload):
    documents, (problem,) = upload("a.csv", 'id,text,limit\na,One.,1E+06\nb,Two.,"1,200"')
    assert [one.metadata for one in documents] == [{"limit": 1_000_000}]
    assert "column of numbers" in problem.cause


def test_accented_file_names_load_in_an_ascii_locale(folder):
    root = folder({"café.txt": "Body.", "manifest.csv": "file,groups\ncafé.txt,hr"})
    script = (
        "import pathlib, sys; from gateway.corpus.files import ReadOptions, discover; "
        "(file,) = discover([pathlib.Path(sys.argv[1])], ReadOptions()); "
        "print(ascii((file.source, file.listed.groups)))"
    )
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script, root], env=env, text=True)
    assert printed.strip() == ascii(("café.txt", ("hr",)))
