"""The class directory, the gradebook and their migrations. No other package runs a query."""
