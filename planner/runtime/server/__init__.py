"""`dylog serve`: the HTTP server, and the dispatch of each request to its conversation."""
