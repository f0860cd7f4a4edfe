// Starts `dylog lsp`, and starts it anew when the setting `dylog.path` changes.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = vscode.workspace.getConfiguration("dylog").get("path");
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "dylog" }));
  client = new LanguageClient("dylog", "dylog", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage("`dylog lsp` did not start. Install dylog with its lsp extra, and set dylog.path.");
  }
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

exports.activate = (context) => {
  const restart = (event) => event.affectsConfiguration("dylog.path") && stop().then(start);
  context.subscriptions.push(vscode.workspace.onDidChangeConfiguration(restart));
  return start();
};
exports.deactivate = stop;
