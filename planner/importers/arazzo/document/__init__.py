"""Arazzo and OpenAPI documents: references, schemas and the catalog of operations."""
