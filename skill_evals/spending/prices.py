"""What a model request cost: the agent's own figure, else the user's price, else the bundled table."""

from collections.abc import Mapping

from skill_evals.planning.agents import AgentConfig
from skill_evals.settings import Price
from skill_evals_runner.events import Usage


def cost_of(usage: Usage, prices: Mapping[str, Price], *names: str | None) -> float | None:
    """What one request cost, or None if nobody knows its price.

    `names` are tried after the model that answered: the model that was asked for, then the agent.
    """
    if usage.cost_usd is not None:
        return usage.cost_usd
    known = [name for name in (usage.model, *names) if name]
    for name in known:
        cost = _at_price(usage, prices[name]) if name in prices else None
        if cost is not None:
            return cost
    return _listed(usage, known[0]) if known else None


def _at_price(usage: Usage, price: Price) -> float | None:
    """The cost at a price from the settings, or None if that is no price per token."""
    if price.input is None or price.output is None:
        return None
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    total = usage.input_tokens * price.input + usage.output_tokens * price.output
    return (total + usage.cache_read_tokens * read + usage.cache_write_tokens * write) / 1e6


def cost_per_run(prices: Mapping[str, Price], *names: str | None) -> float | None:
    """The user's flat price for the first of these names that has one."""
    for name in names:
        if name and name in prices and prices[name].per_run is not None:
            return prices[name].per_run
    return None


def token_prices(prices: Mapping[str, Price], *names: str | None) -> dict[str, float] | None:
    """What one token of each kind costs, by the name of its count in `Usage`. None if that is not known."""
    costs = {}
    for count in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"):
        cost = cost_of(Usage.model_validate({count: 1}), prices, *names)
        if cost is None:
            return None
        costs[count] = cost
    return costs


def is_priced(prices: Mapping[str, Price], *names: str | None) -> bool:
    """Whether a price is known for any of these names, per run or per token."""
    return cost_per_run(prices, *names) is not None or cost_of(Usage(input_tokens=1), prices, *names) is not None


def ask_for_price(name: str) -> str:
    return (
        f"--budget needs a price for {name}, which reports no cost of its own. Under "
        f'[prices."{name}"] in skill-lift.toml, set `input` and `output` in US dollars per million tokens or, '
        "if it reports no tokens either, `per_run`."
    )


def _listed(usage: Usage, model: str) -> float | None:
    """The cost by the bundled table of prices, if that has the model."""
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.total_tokens - usage.output_tokens,  # The library counts cached tokens as input.
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return float(genai_prices.calc_price(counts, model).total_price)
    except (LookupError, ValueError):
        return None


def flat_cost(agent: AgentConfig, prices: Mapping[str, Price]) -> float | None:
    """What a run costs, if that is known without its tokens."""
    if agent.name == "local":
        return 0
    return cost_per_run(prices, agent.model, agent.name)
