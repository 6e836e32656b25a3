from tests.service.es_spec import Sent as Sent
from tests.service.es_spec import Spec as Spec
from tests.service.es_spec import documented_requests as documented_requests
