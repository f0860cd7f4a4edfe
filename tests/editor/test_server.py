"""One `dylog lsp` process, spoken to by pygls's client. Each test has a folder of its own."""

import asyncio
import shutil
import sys

import psutil
import pytest

from tests.paths import ROOT, SPECS

lsp = pytest.importorskip("lsprotocol.types", reason="the `lsp` extra is not installed")
from pygls.exceptions import JsonRpcException  # noqa: E402
from pygls.lsp.client import LanguageClient  # noqa: E402

SHARED = """\
input card: text.
input buyer: {name: text, address: {city: text, zip: int}}.
% Asks for a price.
message ask(From, To, Item).
message offer(From, To, Terms: {price: int, days: int}).
message order(From, To, Payment).
order(self, shop, _) causes ordered.
"""
SPEC = """\
agent me.
use "shared.dylog".

buy(Item) is ask(self, shop, ["😀😀", Item]); offer(shop, self, Terms); ?Terms.days > 0; order(self, shop, $card).

query q:
    do buy(kettle)
    never learns(shop, $card)
    never learns(shop, $buyer).
"""


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Editor:
    def __init__(self):
        self.loop, self.client = asyncio.new_event_loop(), LanguageClient("test", "1")
        self.texts, self.published, self.progress, self.faults, self.version = {}, {}, [], [], 0
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self.published.update({p.uri: p}))
        self.client.feature(lsp.PROGRESS)(lambda p: self.progress.append((p.token, p.value["kind"])))
        self.client.feature(lsp.WINDOW_WORK_DONE_PROGRESS_CREATE)(lambda p: None)
        self.client.feature(lsp.WINDOW_SHOW_MESSAGE)(lambda p: self.faults.append(p.message))
        self.loop.run_until_complete(self.client.start_io(sys.executable, "-m", "planner", "lsp", cwd=ROOT))
        item = lsp.CompletionClientCapabilities(completion_item=lsp.ClientCompletionItemOptions(snippet_support=True))
        capabilities = lsp.ClientCapabilities(
            window=lsp.WindowClientCapabilities(work_done_progress=True),
            text_document=lsp.TextDocumentClientCapabilities(completion=item),
        )
        self.ask("initialize", lsp.InitializeParams(capabilities))
        self.tell("initialized", lsp.InitializedParams())

    def ask(self, method, params):
        async def request():
            return await asyncio.wait_for(self.client.protocol.send_request_async(method, params), 120)

        return self.loop.run_until_complete(request())

    def tell(self, method, params):
        self.client.protocol.notify(method, params)

    def until(self, condition):
        for _ in range(3000):
            assert not self.faults
            if found := condition():
                return found
            self.loop.run_until_complete(asyncio.sleep(0.02))
        raise AssertionError(f"it did not happen; the server said {self.published}")

    def id(self, name):
        return lsp.TextDocumentIdentifier((self.folder / name).as_uri())

    def text(self, name):
        return self.texts[name] if name in self.texts else (self.folder / name).read_text(encoding="utf-8")

    def type(self, name, text=None):
        text, uri, self.version = self.text(name) if text is None else text, self.id(name).uri, self.version + 1
        if name in self.texts:
            document = lsp.VersionedTextDocumentIdentifier(self.version, uri)
            whole = lsp.TextDocumentContentChangeWholeDocument(text)
            self.tell("textDocument/didChange", lsp.DidChangeTextDocumentParams(document, [whole]))
        else:
            item = lsp.TextDocumentItem(uri, "dylog", self.version, text)
            self.tell("textDocument/didOpen", lsp.DidOpenTextDocumentParams(item))
        self.texts[name] = text
        self.published.clear()

    def save(self, name):
        (self.folder / name).write_bytes(self.texts[name].encode())
        self.tell("textDocument/didSave", lsp.DidSaveTextDocumentParams(self.id(name)))

    def close_all(self):
        for name in self.texts:
            self.tell("textDocument/didClose", lsp.DidCloseTextDocumentParams(self.id(name)))
        self.texts.clear()
        assert not self.faults
        self.progress.clear()

    def at(self, name, marked):
        """`marked` is a piece of the file, with ^ at the cursor."""
        before = self.text(name)[: self.text(name).index(marked.replace("^", "")) + marked.index("^")]
        position = lsp.Position(before.count("\n"), units(before.rpartition("\n")[2]))
        return {"text_document": self.id(name), "position": position}

    def offset(self, name, position):
        lines = self.text(name).split("\n")
        own = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
        return sum(len(line) + 1 for line in lines[: position.line]) + len(own)

    def shown(self, uri, where):
        name = uri.rpartition("/")[2]
        return (
            name,
            where.start.line + 1,
            self.text(name)[self.offset(name, where.start) : self.offset(name, where.end)],
        )

    def problems(self, name):
        found = self.until(lambda: self.published.get(self.id(name).uri))
        return [(*self.shown(found.uri, each.range)[1:], each.severity.name) for each in found.diagnostics]

    def definition(self, name, marked):
        found = self.ask("textDocument/definition", lsp.DefinitionParams(**self.at(name, marked)))
        return [self.shown(each.uri, each.range) for each in found]

    def hover(self, name, marked):
        return self.ask("textDocument/hover", lsp.HoverParams(**self.at(name, marked))).contents.value

    def complete(self, name, text):
        self.type(name, text.replace("^", ""))
        items = self.ask("textDocument/completion", lsp.CompletionParams(**self.at(name, text)))
        return {item.label: item.text_edit.new_text for item in items}

    def applied(self, name, edits):
        text = self.text(name)
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = self.offset(name, edit.range.start), self.offset(name, edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    def rename(self, name, marked, new):
        edit = self.ask("textDocument/rename", lsp.RenameParams(**self.at(name, marked), new_name=new))
        return {(file := uri.rpartition("/")[2]): self.applied(file, edits) for uri, edits in edit.changes.items()}

    def hints(self, name):
        whole = lsp.Range(lsp.Position(0, 0), lsp.Position(999, 0))
        hints = self.ask("textDocument/inlayHint", lsp.InlayHintParams(self.id(name), whole))
        return [(hint.position.line + 1, hint.label) for hint in hints]

    def proved(self):
        self.until(lambda: self.progress and self.progress[-1][1] == "end")

    def provers(self):
        return psutil.Process(self.client._server.pid).children()


@pytest.fixture(scope="module")
def connected():
    editor = Editor()
    yield editor
    editor.ask("shutdown", None)
    editor.tell("exit", None)
    editor.loop.run_until_complete(editor.client.stop())
    editor.loop.close()
    assert editor.client._server.returncode == 0


@pytest.fixture
def editor(connected, tmp_path):
    connected.folder = tmp_path / "my spécs"
    connected.folder.mkdir()
    for name, text in {"shared.dylog": SHARED, "me.dylog": SPEC}.items():
        (connected.folder / name).write_text(text, encoding="utf-8")
    yield connected
    connected.close_all()


@pytest.mark.slow
@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n")])
def test_errors_of_each_kind_and_a_warning_are_shown_together(editor, start, line_end):
    extra = 'broken is (skip.\nlost is ?"😀\u2028" = 1; nowhere.\nquery r: do ?misty; broken; lost.\nodd is ?foggy.\n'
    editor.type("me.dylog", start + (SPEC + extra).replace("\n", line_end))
    found = editor.problems("me.dylog")
    assert found[:2] == [(10, "(", "Error"), (11, "nowhere", "Error")]
    assert (13, "foggy", "Warning") in found
    assert not [each for each in found if each[1] in ("broken", "lost")]
    editor.type("me.dylog", SPEC)
    assert editor.problems("me.dylog") == []


def test_a_used_file_is_read_from_its_buffer_and_checked_through_its_user(editor):
    editor.type("shared.dylog")
    assert editor.problems("shared.dylog") == []
    editor.type("shared.dylog", SHARED.replace("message ask(", "message inquire("))
    assert editor.problems("me.dylog")[0][::2] == (4, "Error")
    editor.type("shared.dylog", SHARED)
    assert editor.problems("me.dylog") == []


def test_definitions_references_and_hover(editor):
    editor.type("me.dylog", (SPEC + "unfinished is buy(").replace("\n", "\r\n"))
    assert editor.definition("me.dylog", "of^fer") == [("shared.dylog", 5, "offer")]
    assert editor.definition("me.dylog", "^$card") == [("shared.dylog", 1, "card")]
    assert editor.definition("me.dylog", "Item^]") == [("me.dylog", 4, "Item")]
    assert editor.definition("me.dylog", "Terms.d^ays") == [("shared.dylog", 5, "days")]
    assert editor.definition("me.dylog", "unfinished is b^uy") == [("me.dylog", 4, "buy")]
    assert editor.definition("me.dylog", '"sha^red') == [("shared.dylog", 1, "")]
    for with_declaration, lines in ((True, [4, 6, 7]), (False, [4, 7])):
        params = lsp.ReferenceParams(lsp.ReferenceContext(with_declaration), **editor.at("me.dylog", "^order("))
        found = [editor.shown(each.uri, each.range)[1:] for each in editor.ask("textDocument/references", params)]
        assert found == [(line, "order") for line in lines]
    assert "% Asks for a price.\nmessage ask(From, To, Item)." in editor.hover("me.dylog", "a^sk")
    assert "Terms: {price: int, days: int}" in editor.hover("me.dylog", "?Te^rms")
    assert "days: int" in editor.hover("me.dylog", "Terms.d^ays")


def test_rename_reaches_the_specs_that_share_the_symbol(editor):
    other = 'agent you.\nuse "shared.dylog".\n% ask\nbuy(_) is ask(self, shop, "ask").\n'
    (editor.folder / "other.dylog").write_text(other)
    editor.type("me.dylog")
    assert editor.rename("me.dylog", "a^sk", "inquire") == {
        "me.dylog": SPEC.replace("ask(", "inquire("),
        "shared.dylog": SHARED.replace("ask(", "inquire("),
        "other.dylog": other.replace("ask(", "inquire("),
    }
    assert editor.rename("me.dylog", "b^uy(", "get") == {"me.dylog": SPEC.replace("buy(", "get(")}
    assert editor.rename("me.dylog", "$c^ard", "$pan")["me.dylog"] == SPEC.replace("$card", "$pan")
    assert editor.rename("me.dylog", "It^em]", "Ware") == {"me.dylog": SPEC.replace("Item", "Ware")}


def test_each_property_has_variables_of_its_own(editor):
    editor.type("me.dylog", text := "agent me.\nquery q: do ?X = 1 never X = 2, X > 3 never X = 4.\n")
    assert editor.rename("me.dylog", "^X = 2", "Y") == {"me.dylog": text.replace("X = 2, X", "Y = 2, Y")}


@pytest.mark.parametrize(
    "extra, marked, new, reason",
    [
        ("", "a^sk", "offer", "is in use already"),
        ("", "It^em]", "Terms", "is in use already"),
        ("", "a^sk", "Ask", "begins with a small letter"),
        ("", "a^sk", "a %b", "is one word"),
        ("", "ket^tle", "self", "built in"),
        ("", "lea^rns", "hears", "built in"),
        ("", "Terms.d^ays", "weeks", "is a field"),
        ("go is skip.\nagain is go.", "g^o is", "skip", "keyword"),
        ("again is ask(", "a^sk", "inquire", "error of syntax, at"),
        ("use yes_no_query.\nauthority(me, ordered).", "autho^rity", "expert", "imported or in the library"),
        ('use "ann.ics".\nfree :- not busy(_, _).', "bu^sy", "taken", "imported or in the library"),
        ('use "lost.yaml" as psp.', "a^sk", "inquire", "cannot be read"),
    ],
)
def test_a_rename_that_could_change_the_meaning_is_refused(editor, extra, marked, new, reason):
    shutil.copy(SPECS / "meeting/ann.ics", editor.folder)
    editor.type("me.dylog", SPEC + extra)
    with pytest.raises(JsonRpcException, match=reason):
        editor.rename("me.dylog", marked, new)


@pytest.mark.parametrize(
    "typed, expected",
    [
        ("more is offer(shop, self, T); if T.^", {"price", "days"}),
        ("more is offer(shop, self, T); (ask(self, shop, T.pr^\nlater is skip.", {"price", "days"}),
        ("more is offer(shop, self, T); inner(T).\ninner(U) is ?U.^ > 1.", {"price", "days"}),
        ("more is ?$buyer.address.^", {"city", "zip"}),
        ("more is offer(shop, self, {price: 1, ^", {"price", "days"}),
        ("more is ask(self, shop, $^", {"card", "buyer"}),
        ("more is skip.^", set()),
        ("% of^", set()),
        ('more is ?"of^', set()),
    ],
)
def test_completion_of_fields_and_inputs(editor, typed, expected):
    assert set(editor.complete("me.dylog", SPEC + typed)) == expected


def test_completion_of_messages(editor):
    assert editor.complete("me.dylog", SPEC + "more is of^")["offer"] == "offer(${1:From}, ${2:To}, ${3:Terms})"


def test_a_service_gives_its_messages_and_fields(editor):
    shutil.copy(SPECS / "services/psp.openapi.yaml", editor.folder)
    start = 'agent me.\nuse "psp.openapi.yaml" as psp.\npay is '
    assert "create_charge_reply" in editor.complete("me.dylog", start + "cre^")
    assert "amount" in editor.complete("me.dylog", start + "create_charge(self, psp, {body: {^")
    assert "state" in editor.complete("me.dylog", start + "create_charge_reply(psp, self, 201, C); ?C.^")
    editor.type("me.dylog", start + "create_charge_reply(psp, self, 201, _).")
    assert "message create_charge_reply(" in editor.hover("me.dylog", "cre^ate")
    assert editor.definition("me.dylog", "cre^ate")[0][:2] == ("me.dylog", 2)


def test_formatting_keeps_the_line_ends(editor):
    editor.type("me.dylog", 'agent  me.\r\np( "😀" ).')
    params = lsp.DocumentFormattingParams(editor.id("me.dylog"), lsp.FormattingOptions(4, True))
    assert editor.applied("me.dylog", editor.ask("textDocument/formatting", params)) == 'agent me.\r\np("😀").\r\n'


def test_verdicts_come_on_save_and_go_with_any_change(editor):
    editor.type("me.dylog", SPEC.replace("?Terms.days > 0; ", ""))
    editor.save("me.dylog")
    assert editor.until(lambda: editor.hints("me.dylog")) == [(7, "finishes: holds"), (8, "fails"), (9, "holds")]
    (failure,) = editor.published[editor.id("me.dylog").uri].diagnostics
    assert failure.message == "fails: never learns(shop, $card)"
    lines = {each.message: each.location.range.start.line for each in failure.related_information}
    assert lines["> 3. order(me, shop, $card)"] == 3
    assert next(iter(lines)) == "> the property was kept up to this step, which makes `learns(shop, $card)` true"
    assert lines["violated: `learns(shop, $card)` is true"] == 7
    editor.type("shared.dylog", SHARED + "input pin: int.")
    assert editor.hints("me.dylog") == []
    editor.save("me.dylog")
    editor.until(lambda: "`shared.dylog` is not saved" in str(editor.published))
    assert editor.hints("me.dylog") == []


def test_a_goal_that_holds_since_no_run_ends_comes_with_its_warning(editor):
    editor.type("me.dylog", "agent me.\ntick causes p.\nspin is tick; spin.\nquery q: do spin goal p.\n")
    editor.save("me.dylog")
    assert (4, "goal p: holds") in editor.until(lambda: editor.hints("me.dylog"))
    assert "no run can end" in str(editor.published)


@pytest.mark.slow
def test_a_system_has_verdicts_in_the_files_of_its_roles(editor):
    for name in ("payment.dylog", "provider.dylog"):
        shutil.copy(SPECS / "systems/payment" / name, editor.folder)
    editor.type("provider.dylog")
    assert editor.problems("provider.dylog") == []
    assert editor.definition("provider.dylog", "rec^eipt(self")[0][::2] == ("payment.dylog", "receipt")
    editor.save("provider.dylog")
    assert {(3, "holds"), (4, "holds"), (5, "holds")} <= set(editor.until(lambda: editor.hints("payment.dylog")))
    (editor.folder / "payment.dylog").write_text(editor.text("payment.dylog").replace("order1", "key(Tries)"))
    assert editor.hints("payment.dylog") == []


@pytest.mark.parametrize("how", ["button", "typing"])
def test_a_proof_is_cancelled(editor, how):
    editor.type("me.dylog")
    editor.save("me.dylog")
    (prover,) = editor.until(lambda: [child for child in editor.provers() if "verify" in child.cmdline()])
    prover.suspend()  # it stands for a proof that would never end
    if how == "button":
        token = editor.until(lambda: editor.progress)[-1][0]
        editor.tell("window/workDoneProgress/cancel", lsp.WorkDoneProgressCancelParams(token))
    else:
        editor.type("me.dylog", SPEC + "\n")
    editor.until(lambda: not prover.is_running())
    editor.proved()
    assert editor.hints("me.dylog") == []
