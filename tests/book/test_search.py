"""What an engineer would paste or type into the book's search must find the passage that explains it."""

import pytest
from playwright.sync_api import expect

from tests.book.page_rules import PHONE, chromium
from tests.book.test_pages import built

pytestmark = [pytest.mark.book, pytest.mark.xdist_group("search")]

# Error messages, status codes, metrics and template properties, by the page that explains them.
QUOTED = {
    "cold-starts": ["Init Duration", "INIT_REPORT", "ProvisionedConcurrencyConfig"],
    "instance-reuse": ["No space left on device", "Runtime.OutOfMemory", "signal: killed", "EphemeralStorage"],
    "thread-pools": ["Function not implemented", "commonPool"],
    "throttling": [
        *("429", "Rate Exceeded", "TooManyRequestsException", "ReservedFunctionConcurrentInvocationLimitExceeded"),
        *("ReservedConcurrentExecutions", "ConcurrentExecutions", "ClaimedAccountConcurrency"),
    ],
    "cost": ["MemorySize", "Max Memory Used", "ProvisionedConcurrencyUtilization"],
    "retry-maths": ["Task timed out"],
    "queues-and-streams": [
        *("VisibilityTimeout", "maxReceiveCount", "MaximumConcurrency", "ReportBatchItemFailures"),
        *("BisectBatchOnFunctionError", "ParallelizationFactor", "MaximumRecordAgeInSeconds"),
    ],
    "what-breaks-first": ["too many connections", "too many clients", "max_connections", "DatabaseConnections"],
    "fan-out": ["Lambda.TooManyRequestsException", "MaxConcurrency", "WriteThrottleEvents"],
    "monitoring": [
        *("502", "504", "Endpoint request timed out", "IteratorAge", "ApproximateAgeOfOldestMessage"),
        *("AsyncEventAge", "AsyncEventsDropped", "DeadLetterErrors"),
    ],
    "workflows": ["States.Timeout", "ProvisionedThroughputExceededException"],
    "local": ["Runtime.ImportModuleError", "Too many open files"],
    "glossary": ["dotted path", "RedrivePolicy"],
}
RESULTS = """items => items.map(item => ({
    page: item.firstChild.pathname.match(/([^/]+)\\.html$/)[1], excerpt: item.lastChild.textContent.toLowerCase()}))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def search(browser):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(built("search").as_uri())

        def results(query):
            page.locator(".ll-search input").fill(query)
            return page.locator("#ll-results li").evaluate_all(RESULTS)

        yield results


@pytest.mark.parametrize(("page", "query"), [(page, query) for page in QUOTED for query in QUOTED[page]])
def test_the_first_result_quotes_it_and_its_page_is_among_the_first_three(search, page, query):
    results = search(query)
    assert query.lower() in results[0]["excerpt"]
    assert page in [result["page"] for result in results[:3]]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("Task timed out after 29.03 seconds", "task timed out"),
        ("OSError: [Errno 28] No space left on device: '/tmp/a.png'", "no space left"),
        ("FATAL: remaining connection slots are reserved for non-replication superuser connections", "slots"),
        ("An error occurred (TooManyRequestsException) when calling the Invoke operation", "toomanyrequests"),
        ("504 Gateway Timeout", "504"),
        ("visibility_timeout_seconds", "visibility"),
        ("visibilitytimeout", "visibilitytimeout"),
        ("throtling", "throttl"),
    ],
)
def test_a_whole_message_or_another_spelling_finds_it_too(search, query, said):
    assert said in search(query)[0]["excerpt"]


@pytest.mark.parametrize("query", ["599", "KmsDisabledException", ""])
def test_what_the_book_does_not_hold_finds_nothing(search, query):
    assert search(query) == []


@pytest.mark.parametrize(
    ("query", "chapter", "said"),
    [
        ("SnapStart", "cold-starts", "saves a snapshot"),
        ("429", "throttling", "429"),
        ("Rate exceeded", "throttling", "Rate Exceeded"),
        ("DLQ", "queues-and-streams", "DLQ"),
        ("idempotent", "idempotency", "dempoten"),
        ("cold start", "cold-starts", "old start"),
        ("jitter", "backoff", "itter"),
    ],
)
def test_search_from_disk_lands_on_the_passage_that_explains(browser, query, chapter, said):
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page = context.new_page()
        page.goto(f"{built('search').as_uri()}?q={query}")
        first = page.locator("#ll-results li").first
        expect(first.locator("p")).to_contain_text(said)
        first.locator("a").click()
        page.wait_for_url(f"**/notebooks/{chapter}.html#*")
        expect(page.locator(":target")).to_contain_text(said)
        expect(page.locator(":target")).to_be_in_viewport()
