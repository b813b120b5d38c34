"""Something for each of the console's pages to show."""

from backstay import Module

desk = Module("desk")

desk.knowledge_base("manuals", description="Returns, shipping and repairs.")
desk.knowledge_base("contracts", classification="sensitive")

desk.operation("ask", route="priced", description="Answers customers.")
desk.operation("guess", route="unpriced")
desk.operation("clerk", engine="mock", description="Looks up orders.")
desk.operation("lead", engine="mock", team={"clerk": "desk.clerk", "writer": "desk.ask"})
