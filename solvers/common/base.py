"""The constructor that the classical solvers share."""

from solvers.protocol import Context, require_max_size


class BaseSolver[Options]:
    """Stores `options` and `context`, and skips an instance above the option `max_links`, if
    any."""

    def __init__(self, options: Options, context: Context) -> None:
        self.options = options
        self.context = context
        if hasattr(options, "max_links"):
            require_max_size(context.params.links, options.max_links, "links")
