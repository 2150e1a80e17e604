"""Support messages for the tests of embeddings. A query shares few words with its intent's rows."""

ROWS = [
    {"key": f"m{i}", "message": message, "intent": intent}
    for i, (message, intent) in enumerate(
        [
            ("My card has not arrived yet", "delivery"),
            ("When will the parcel get here?", "delivery"),
            ("I forgot my passcode", "login"),
            ("The app does not let me sign in", "login"),
            ("Why was I charged a fee?", "fees"),
            ("There is an extra cost on my statement", "fees"),
        ]
    )
]
QUERIES = ["shipment is late", "can't remember the password", "unexpected surcharge"]
INTENTS = ["delivery", "login", "fees"]
ROLES = {"target": "intent", "id": "key", "text": ["message"]}


def model_folder(name, folder):
    """Return a new folder with links to the files of a downloaded model."""
    from nearkin.embedding.files import find_files

    files = find_files(name, None)
    folder.mkdir()
    for path in (files.graph, files.folder / "tokenizer.json", files.folder / "config.json"):
        (folder / path.name).symlink_to(path)
    return folder
