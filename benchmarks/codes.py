from tests.scorers.similar_codes import KINDS as KINDS
from tests.scorers.similar_codes import share_right as share_right
