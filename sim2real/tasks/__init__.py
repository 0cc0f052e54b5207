"""Parts of tasks for kinds of robot. They use the public API alone, so they can be copied."""
