# Magnum sends Heat a template with each stack. The simulated Heat reads only the parameters.
heat_template_version: queens
