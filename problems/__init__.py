"""The optimisation problems: one package per problem, and the modules that they share."""
