"""From a profile, which names one plugin for each role, to those plugins, built and keyed."""
