"""The embeddings endpoint that the settings name."""

from backstay.shared.release import Deployment
from backstay.shared.routing import why_refused
from backstay.shared.secret_names import EMBEDDING_API_KEY
from backstay.shared.settings import CannotStart, SearchSettings


def embedding_deployment(settings: SearchSettings) -> Deployment:
    if not (settings.embedding_url and settings.embedding_model):
        raise CannotStart("BACKSTAY_EMBEDDING_URL needs BACKSTAY_EMBEDDING_MODEL. Set it.")
    hosts = settings.embedding_allowed_hosts
    deployment = Deployment(
        name="embeddings",
        endpoint=settings.embedding_url.rstrip("/"),
        model=settings.embedding_model,
        api_key_variable=EMBEDDING_API_KEY,
        api_key_required=False,
        allowed_hosts=tuple(hosts.split(",")) if hosts else (),
    )
    if why := why_refused(deployment):
        raise CannotStart(
            f"The host of BACKSTAY_EMBEDDING_URL {why}. Use a private address, or HTTPS and a "
            "host that BACKSTAY_EMBEDDING_ALLOWED_HOSTS lists."
        )
    return deployment
