import shlex
from pathlib import Path


def test_fmt_rewrites_a_file_in_its_own_encoding(call):
    spec = Path("a.dylog")
    spec.write_bytes(b"\xef\xbb\xbfagent  me .\r\np( 1 ). % why\r\n")
    spec.chmod(0o640)
    before = spec.read_bytes()
    assert call("fmt", "--check", "a.dylog") == (1, "a.dylog is not formatted\n", "")
    assert spec.read_bytes() == before
    assert call("fmt", "a.dylog") == (0, "formatted a.dylog\n", "")
    assert spec.read_bytes() == b"\xef\xbb\xbfagent me.\r\np(1).  % why\r\n"
    assert spec.stat().st_mode & 0o777 == 0o640
    assert call("fmt", "--check", ".") == (0, "", "")
    assert list(Path().iterdir()) == [spec]


def test_fmt_leaves_a_file_with_an_error_of_syntax_and_goes_on(call):
    Path("bad.dylog").write_text(bad := "agent  me.\np( 1 .\n")
    Path("good.dylog").write_text("p( Unbound ) is  nowhere.")
    status, _, errors = call("fmt", ".")
    assert (status, Path("bad.dylog").read_text()) == (2, bad)
    assert "bad.dylog:2:2: error: this `(` has no `)`" in errors
    assert Path("good.dylog").read_text() == "p(Unbound) is nowhere.\n"


def test_the_first_spec_verifies_plans_and_runs(call, monkeypatch, tmp_path):
    monkeypatch.setenv("DYLOG_JOURNAL", str(tmp_path / "journal.db"))
    monkeypatch.setenv("DYLOG_KEY_FILE", str(tmp_path / "key"))
    commands = [shlex.split(line)[1:] for line in call("init").out.splitlines() if line.startswith("  dylog")]
    verified, planned, ran = [call(*command) for command in commands]
    assert (verified.status, verified.err, planned.status, ran.status) == (0, "", 0, 0)
    assert "order(buyer, shop, 120, $address)" in ran.out
    assert call("fmt", "--check", "buyer.dylog").status == 0
    Path("buyer.dylog").write_text(Path("buyer.dylog").read_text().replace("Price <=", "Price >="))
    assert call("verify", "buyer.dylog").status == 1


def test_init_overwrites_nothing(call):
    Path("shop.replies").write_text("mine")
    status, _, errors = call("init")
    assert (status, Path("shop.replies").read_text(), Path("buyer.dylog").exists()) == (2, "mine", False)
    assert "`shop.replies` is there already" in errors
    assert "cd 'new one'" in call("init", "new one").out
