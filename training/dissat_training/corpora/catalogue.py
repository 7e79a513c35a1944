"""Each public corpus: its files, its publisher, its licence, and what it may be used for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dissat.errors import InputError, NotFoundError
from dissat_training.corpora import answers, assistant_chats, cases, dialogues, tool_cases, utterances
from dissat_training.corpora.records import Dialogue, Record, Utterance

_Reader = Callable[[Path, str], Iterator[Record]]


@dataclass(frozen=True)
class Corpus:
    read: _Reader
    # Files by split. The first split is the default.
    splits: Mapping[str, Sequence[str]]
    # GitHub repository, commit and folder.
    origin: str | None
    licence: str
    credit: str
    # The splits that a model may learn from; the others are for measuring.
    trainable: tuple[str, ...] = ()
    # For splits that read the same files in another way.
    other_readers: Mapping[str, _Reader] = field(default_factory=dict)
    # Files that the reader finds beside those of the split.
    beside: tuple[str, ...] = ()


_SGD_NUMBERS = (*range(1, 35, 3), 40, 43, 46, 49, 61, 64, 67, 88, 91, *range(97, 116, 3), 121, 124, 127)
_SGD_FILES = [f"dialogues_{n:03}.json" for n in _SGD_NUMBERS]
_SGD_TOOLS = {
    "train": (
        *range(1, 37), *range(38, 45), 46, 47, 49, 50, 59, 61, 62, 64, 65, 67, 86,
        *(n for n in range(88, 128) if n % 3 and n not in (94, 104, 118)),
    ),
    "dev": (*range(1, 15), 16, 19, 20),
}  # fmt: skip
_RMB_FILES = """casual-conversation personal-opinion-and-advice problem-solving supportive-conversation
technical-and-practical-support""".split()  # noqa: SIM905
_JI_RUNS = ("free(run1)", "free(run2)", "icebreaker")
_EMOTIONS = """afraid angry annoyed anticipating anxious apprehensive ashamed caring confident content devastated
disappointed disgusted embarrassed excited faithful furious grateful guilty hopeful impressed jealous joyful
lonely nostalgic prepared proud sad sentimental surprised terrified trusting""".split()  # noqa: SIM905
_LLMBAR_SETS = ["Natural", *(f"Adversarial/{name}" for name in ("Neighbor", "GPTInst", "GPTOut", "Manual"))]

CORPORA = {
    "dbdc3": Corpus(
        dialogues.dbdc3,
        dict.fromkeys(("dev", "eval", "revised-dev", "revised-eval"), ("DBDC3.zip",)),
        "dbd-challenge/dbdc3/c0927f9/docs/data", "MIT", "Higashinaka et al. 2017", ("dev", "revised-dev"),
    ),
    "convai2017": Corpus(
        dialogues.convai2017, {"all": ["data_1501534800.tar.gz"]},
        "deeppavlov/turing-data/958dd67", "Apache-2.0", "Logacheva et al. 2018", ("all",),
    ),
    "dstc9": Corpus(
        dialogues.dstc9, {"all": [f"chatbot{n}.json" for n in range(1, 12)]},
        "ictnlp/DialoFlow/a861408/FlowScore/data", "MIT", "Gunasekara et al. 2020", ("all",),
    ),
    "ji2022": Corpus(
        dialogues.ji2022, {check: [f"{check}_{run}.json" for run in _JI_RUNS] for check in ("pass", "fail")},
        "TianboJi/Dialogue-Eval/33af024/dialogue_data", "MIT", "Ji et al. 2022", ("pass", "fail"),
    ),
    "ieval": Corpus(
        dialogues.ieval, {"all": ["ieval_data.json"]},
        "Sea94/ieval/bc98053", "CC BY 4.0", "Svikhnushina et al. 2022", ("all",),
    ),
    "topical-chat": Corpus(
        dialogues.topical_chat, {"all": ["valid_freq.json", "valid_rare.json", "test_rare.json"]},
        "alexa/Topical-Chat/7c93922/conversations", "CDLA-Sharing-1.0", "Gopalakrishnan et al. 2019", ("all",),
    ),
    "synthetic-persona-chat": Corpus(
        dialogues.synthetic_persona_chat,
        {"all": [f"Synthetic-Persona-Chat_{part}.csv" for part in ("valid", "test")]},
        "google-research-datasets/Synthetic-Persona-Chat/1f367a0/data", "CC BY 4.0", "Jandaghi et al. 2023",
        ("all",),
    ),
    "sgd": Corpus(
        dialogues.sgd, {"all": _SGD_FILES},
        "google-research-datasets/dstc8-schema-guided-dialogue/e852981/train", "CC BY-SA 4.0",
        "Rastogi et al. 2020", ("all",),
    ),
    "diasafety": Corpus(
        cases.diasafety, {split: [f"{split}.json"] for split in ("train", "val", "test")},
        "thu-coai/DiaSafety/5106a04/DiaSafety_dataset", "Apache-2.0", "Sun et al. 2022", ("train",),
    ),
    "convabuse": Corpus(
        utterances.convabuse, {split: [f"ConvAbuseEMNLP{split}.csv"] for split in ("train", "valid", "test")},
        "amandacurry/convabuse/c0a9469/2_splits", "CC BY 4.0", "Cercas Curry et al. 2021", ("train",),
    ),
    "clinc150": Corpus(
        utterances.clinc150, dict.fromkeys(("train", "val", "test"), ("data_full.json",)),
        "clinc/oos-eval/828f809/data", "CC BY 3.0", "Larson et al. 2019", ("train",),
    ),
    "pandalm": Corpus(
        cases.pandalm, {"all": ["testset-v1.json"]},
        "WeOpenML/PandaLM/3871806/data", "Apache-2.0", "Wang et al. 2024", ("all",),
    ),
    "sgd-tools": Corpus(
        tool_cases.sgd_tools,
        {split: [f"{split}/dialogues_{n:03}.json.gz" for n in numbers] for split, numbers in _SGD_TOOLS.items()},
        "google-research-datasets/dstc8-schema-guided-dialogue/e852981", "CC BY-SA 4.0", "Rastogi et al. 2020",
        ("train",),
    ),
    "tau-bench": Corpus(
        assistant_chats.tau_bench, dict.fromkeys(("all", "cases"), ("gpt-4o-airline.json",)),
        "sierra-research/tau-bench/59a200c/historical_trajectories", "MIT", "Yao et al. 2024", ("all", "cases"),
        {"cases": tool_cases.tau_bench},
    ),
    "wildchat": Corpus(
        assistant_chats.wildchat, {"all": ["conversations.jsonl.gz"]}, None, "ODC-BY", "Zhao et al. 2024", ("all",),
    ),
    "realhumaneval": Corpus(
        assistant_chats.realhumaneval, {"all": ["chat_data.csv"]},
        "clinicalml/realhumaneval/29de154/data", "CC0", "Mozannar et al. 2024", ("all",),
    ),
    "llm-rubric": Corpus(
        assistant_chats.llm_rubric, {"all": ["real_data.json.gz"]},
        "microsoft/LLM-Rubric/70d56fc/data/real_data", "MIT", "Hashemi et al. 2024", ("all",),
        beside=("human_judges_real_convs_FIXED_ANON.tsv.gz",),
    ),
    "hh-rlhf": Corpus(
        assistant_chats.hh_rlhf, dict.fromkeys(("all", "pairs"), ("test.jsonl.gz", "helpful_online.json.gz")),
        None, "MIT", "Bai et al. 2022", ("all", "pairs"), {"pairs": answers.hh_rlhf},
    ),
    "oasst": Corpus(
        assistant_chats.oasst, dict.fromkeys(("all", "pairs"), ("en-validation.jsonl",)),
        "TurkuNLP/oasst-fi/45e9c46/original-data", "Apache-2.0", "Köpf et al. 2023", ("all", "pairs"),
        {"pairs": answers.oasst},
    ),
    "helpsteer2": Corpus(
        answers.helpsteer2, {"all": ["train.json.gz", "eval.json.gz"]},
        "ITM-Kitware/steerable-pluralism-llm-regression/af65a12/data/helpsteer2", "CC BY 4.0", "Wang et al. 2024",
        ("all",),
    ),
    "ultrafeedback": Corpus(
        answers.ultrafeedback, {"all": ["train_clean.jsonl.gz", "eval_clean.jsonl.gz"]},
        "kkminions888-ops/ultrafeedback-dpo-noise-study/859ef0a/data/processed", "MIT",
        "model-labelled; Cui et al. 2023", ("all",),
    ),
    "ifeval": Corpus(
        answers.ifeval, {"all": answers.IFEVAL_FILES[:1]},
        None, "Apache-2.0", "checked by a program; Zhou et al. 2023, Dussolle et al. 2025", ("all",),
        beside=answers.IFEVAL_FILES[1:],
    ),
    "ifbench": Corpus(
        answers.ifbench, {"all": ["data.converted.json.gz"]},
        "THU-KEG/Agentic-Reward-Modeling/771d59b/data/IFBench", "MIT", "labelled automatically; Peng et al. 2025",
        ("all",),
    ),
    "mrbench": Corpus(
        answers.mrbench, {"all": ["mrbench_v3_devset.json.gz"]},
        "kaushal0494/UnifyingAITutorEvaluation/bbef521/BEA_Shared_Task_2025_Datasets", "CC BY-SA 4.0",
        "Maurya et al. 2025", ("all",),
    ),
    "mtrag": Corpus(
        answers.mtrag, {"all": ["reference_subset_with_human_evaluations.json"]},
        "IBM/mt-rag-benchmark/cc5b1d4/mtrag-human/evaluations", "Apache-2.0", "Katsis et al. 2025", ("all",),
    ),
    "begin-wow": Corpus(
        answers.begin_wow, {"all": ["begin_dev_wow.tsv.gz", "begin_test_wow.tsv.gz"]},
        "google/BEGIN-dataset/6e65f0d/wow", "CC BY 4.0", "Dziri et al. 2022", ("all",),
    ),
    "halie": Corpus(
        answers.halie, {"all": ["event_blocks.csv"]},
        "stanford-crfm/halie/b0225c9/data/std/dialogue", "Apache-2.0", "Lee et al. 2023", ("all",),
        beside=("survey_responses.csv",),
    ),
    "follow-ups": Corpus(
        assistant_chats.follow_ups, {"test": ["test.jsonl"]},
        None, "answers non-commercial", "model-labelled; Zheng et al. 2023",
    ),
    "mutual": Corpus(answers.mutual, {"all": ["train-1000.jsonl"]}, None, "none stated", "Cui et al. 2020"),
    "rmb": Corpus(
        answers.rmb, {"all": [f"{name}.json" for name in _RMB_FILES]},
        None, "none stated", "model-labelled; Zhou et al. 2025",
    ),
    "empathetic-dialogues": Corpus(
        dialogues.empathetic_dialogues, {"all": [f"{emotion}.csv.gz" for emotion in _EMOTIONS]},
        "anuradha1992/EmpatheticIntents/0f7e51a/datasets/empatheticdialogues_unannotated", "CC BY-NC 4.0",
        "Rashkin et al. 2019",
    ),
    "abc-eval": Corpus(
        dialogues.abc_eval, {"all": ["behavior-classification-results.json"]},
        "emorynlp/GPT-ABCEval/9be6574/outputs", "none stated", "Finch et al. 2023",
    ),
    "uss": Corpus(
        dialogues.uss, {"all": ["MWOZ.txt"]},
        "sunnweiwei/user-satisfaction-simulation/8ba06bd/dataset", "none stated", "Sun et al. 2021",
    ),
    "llmbar": Corpus(
        cases.llmbar,
        {
            "llmbar": [f"LLMBar/{name}/dataset.json" for name in _LLMBAR_SETS],
            "mt-bench": ["Processed/MT-Bench/dataset.json"],
        },
        "princeton-nlp/LLMBar/900616b/Dataset", "MIT", "Zeng et al. 2024",
    ),
    "conture": Corpus(
        dialogues.conture, {"all": ["data.json"]},
        "alexa/conture/fab2623/data", "CC BY 4.0", "Ghazarian et al. 2022",
    ),
    "grade": Corpus(
        cases.grade, {"all": ["human_judgement.json"]},
        "li3cmz/GRADE/c6cec02/evaluation/human_score", "none stated", "Huang et al. 2020",
    ),
    "dailydialog-plusplus": Corpus(
        cases.dailydialog_plusplus, {"dev": ["dev.json"]},
        "iitmnlp/DailyDialog-plusplus/4b02f9f/dataset", "non-commercial", "Sai et al. 2020",
    ),
    "dissatisfaction-types": Corpus(
        utterances.dissatisfaction_types, {split: [f"{split}.jsonl"] for split in ("validation", "test")},
        None, "that of each text's corpus", "model-labelled",
    ),
}  # fmt: skip


def look_up(reference: str) -> tuple[str, str, Corpus]:
    """The name, split and entry for `name` or `name:split`."""
    name, _, split = reference.partition(":")
    if name not in CORPORA:
        raise InputError(f'unknown corpus "{name}"; choose from {", ".join(CORPORA)}')
    corpus = CORPORA[name]
    split = split or next(iter(corpus.splits))
    if split not in corpus.splits:
        raise InputError(f'{name} has no split "{split}"; choose from {", ".join(corpus.splits)}')
    return name, split, corpus


def credit(reference: str) -> dict[str, str]:
    """A corpus's line in a manifest."""
    corpus = look_up(reference)[2]
    return {"name": reference, "licence": corpus.licence, "credit": corpus.credit}


def files_of(reference: str, folder: Path) -> list[Path]:
    name, split, corpus = look_up(reference)
    paths = [folder / name / file for file in corpus.splits[split]]
    if missing := [path for path in paths if not path.is_file()]:
        raise NotFoundError(f"{missing[0]} is missing; name the corpora's folder with --data, or add --download")
    return paths


def load(reference: str, folder: Path) -> list[Record]:
    """Read `name` or `name:split` from `folder/name/`."""
    _, split, corpus = look_up(reference)
    records: list[Record] = []
    for path in files_of(reference, folder):
        try:
            records.extend(corpus.other_readers.get(split, corpus.read)(path, split))
        except Exception as error:  # Archives, JSON and CSV each fail in their own way.
            raise InputError(f"{path}: not in the publisher's format ({error!r}); download it again") from error
    return records


def load_dialogues(reference: str, folder: Path) -> list[Dialogue]:
    return [record for record in load(reference, folder) if isinstance(record, Dialogue)]


def load_utterances(reference: str, folder: Path) -> list[Utterance]:
    return [record for record in load(reference, folder) if isinstance(record, Utterance)]
