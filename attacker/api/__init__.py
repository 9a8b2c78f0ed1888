"""The one door to the audit and the engine: for Python, the commands, the service and the sweep.

Import a name from the module that holds it. Only what `attacker` exports is public.
"""
