from backstay.cli import app

app(prog_name="backstay")
