"""What can change about a tenant while the stages run: its policy, and how much of its budget is left.

The `tenants` topic holds the fields that were set at run time, and the `spend` topic what each process has paid
today. Every process follows both in the background, so a stage answers any question about a tenant from memory.

A stage looks the policy up when it begins a piece of work, and runs that work `on_account` of the tenant. The
windower alone may not look anything up, because it must cut the same windows when it reads its input again. Intake
writes the tenant's window settings into each turn for it, unless they are those of the settings file.
"""
