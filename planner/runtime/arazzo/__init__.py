"""What an imported Arazzo workflow needs beyond any other plan: its inputs, HTTP requests and outputs."""
