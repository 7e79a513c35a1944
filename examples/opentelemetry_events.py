"""Labels and readings as OpenTelemetry `gen_ai.evaluation.result` events. They hold none of the user's text.

Needs `opentelemetry-sdk` 1.46 or later. This prints the events; an application would give its own exporter.
"""

from opentelemetry.logs import Logger
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor

from dissat import DissatLabeller, Label, Reading, SatisfactionMonitor


def emit(logger: Logger, conversation_id: str, name: str, value: float, label: str, explanation: list[str]) -> None:
    """Call it within the span of the turn, which the event then belongs to."""
    attributes: dict[str, str | float] = {
        "gen_ai.conversation.id": conversation_id,
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.value": value,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.explanation": ", ".join(explanation),
    }
    logger.emit(event_name="gen_ai.evaluation.result", attributes=attributes)


def emit_label(logger: Logger, conversation_id: str, label: Label) -> None:
    if label.readable:
        verdict = "dissatisfied" if label.p_dissatisfied >= 0.5 else "content"
        types = [name for name, p in label.types.items() if p >= 0.5 and name != "any"]
        emit(logger, conversation_id, "dissat.label", label.p_dissatisfied, verdict, types)


def emit_reading(logger: Logger, conversation_id: str, reading: Reading) -> None:
    if reading.readable:
        verdict = "needs_attention" if reading.needs_attention else "calm"
        signals = [signal.name for signal in reading.signals if signal.weight > 0]
        emit(logger, conversation_id, "dissat.monitor", reading.p_dissatisfied, verdict, signals)


def main(logger: Logger) -> None:
    labeller = DissatLabeller()
    state = SatisfactionMonitor(labeller=labeller).start()
    history: list[str] = []
    for said, reply in (("Where is my parcel?", "Do you like jazz?"), ("You are not listening to me!", "Sorry.")):
        emit_label(logger, "chat-1", labeller.label(said, context=history))
        emit_reading(logger, "chat-1", state.update(user=said))
        state.update(bot=reply)
        history += [said, reply]


if __name__ == "__main__":
    provider = LoggerProvider()
    provider.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter()))
    main(provider.get_logger("dissat"))
