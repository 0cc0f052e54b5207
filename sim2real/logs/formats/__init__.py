"""The readers of file formats. Each makes a `Table`, and knows an env only by its `Needs`."""
