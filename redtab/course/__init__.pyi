from .catalog import SCENARIOS as SCENARIOS
from .challenge import make_challenge as make_challenge
from .grading import grade_examples as grade_examples
from .grading import grade_suspects as grade_suspects
from .page import Page as Page
from .runner import run_gallery as run_gallery
from .scripts import copy_gallery as copy_gallery
