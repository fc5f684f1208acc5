"""API Gateway in front of a function: each route's timeout, throttle and authorizer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lambdalab.aws import cfn, limits
from lambdalab.templates.description import DeclaredTrigger, Settings
from lambdalab.templates.properties import unread_limit
from lambdalab.templates.pushed import Found, trigger_by
from lambdalab.templates.resources import Property, Refusal, Resource, Target
from lambdalab.templates.routes import Route, Routes, route_key
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Unknown, as_document, as_mapping, as_number, doubt_in, text_of, texts_in

_EVERY_ROUTE = "* /*"
_STREAM_TIMEOUT_S = 900  # how long a REST API streams a response: the guide's page response-transfer-mode


class Gateways:
    """The triggers that a stack's APIs make, and the throttle of each API that has one."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._routes = stack, Routes(stack)
        self._throttles: dict[Resource | None, dict[str | None, list[Settings]]] = defaultdict(dict)  # by route
        for api, key, written in self._stage_settings():
            if api and (throttle := _throttle(written)):
                self._throttles[api].setdefault(key, []).append(throttle)
        self._authorizers = {
            one: trigger_by(one, "sync", f"an API, as its authorizer ({one.label})", target)
            for one in self._routes.authorizers
            if (target := stack.target(one["AuthorizerUri"]))
        }
        self.apis: dict[str, Settings] = {}

    def idle_apis(self) -> set[Resource]:
        """The APIs whose every route was followed, so that a mere permission adds no trigger."""
        routes = self._routes.all
        lost = {one.api for one in routes if doubt_in(one.uri.value) and not self._stack.target(one.uri.value)}
        return {one.api for one in routes if one.api} - lost - self._routes.unread

    def triggers(self) -> Found:
        for route in self._routes.all:
            if target := self._stack.target(route.uri.value):
                yield "apigateway", self._trigger(route, target)
        yield from (("apigateway", trigger) for trigger in self._authorizers.values())

    def _trigger(self, route: Route, target: Target) -> DeclaredTrigger:
        api, integration = route.api, route.integration
        is_websocket = bool(api and api["ProtocolType"] == "WEBSOCKET")
        noun = "a REST API" if route.is_rest else "a WebSocket API" if is_websocket else "an HTTP API"
        trigger = trigger_by(integration, _kind(integration), f"{noun} ({integration.label})", target)
        trigger.endpoint, trigger.path = route.uri, [api] if api else []
        name = api.label if api else integration.label
        if not api:
            what = "Its API is not in the template, and may have a throttle"
            trigger.limits.append(unread_limit(name, what, trigger.place, "Check that template together with this one"))
        elif api in self._routes.unread and not api.has("BodyS3Location"):
            what = "The API's definition cannot be resolved, and may set timeouts and authorizers"
            trigger.limits.append(unread_limit(f"{name}.Body", what, api.get("Body").place))
        if is_websocket or (trigger.kind != "sync" and self._throttles[api]):
            trigger.limits.append(
                unread_limit(name, "The API's own throttle and timeout are not simulated", trigger.place)
            )
        if trigger.kind == "sync":
            known = api or route.is_rest or integration.shorthand
            gateway = "rest" if route.is_rest else "http" if known else Unknown("its API is not in the template")
            trigger.settings["trigger.gateway"] = integration.setting("API", None if is_websocket else gateway)
            trigger.settings["trigger.gateway_timeout_s"] = self._timeout(route, target, is_websocket)
            if isinstance(gateway, str) and not is_websocket:
                self._add_throttle(trigger, route)
                self._add_authorizer(trigger, route)
        return trigger

    def _timeout(self, route: Route, target: Target, is_websocket: bool) -> Property:
        timeout = route.integration.get("TimeoutInMillis").read(as_number).read(lambda ms: ms / 1000)
        if "STREAM" in text_of(route.integration["ResponseTransferMode"] or ""):
            return timeout.read(float, _STREAM_TIMEOUT_S)._replace(stated=True)
        if timeout.value is None and route.integration.shorthand and route.api in self._routes.unread:
            return timeout.holding(Unknown("the definition of its API was not read"))
        too_long = timeout.known and (timeout.value or 0) > limits.REST_TIMEOUT_S
        if too_long and route.api and route.api.type == cfn.REST_API and _is_edge_optimized(route.api):
            why = f"An edge-optimized API waits {limits.REST_TIMEOUT_S:g} s at most, and this is {timeout.value:g} s."
            fix = f"Lower it, stream the response, or make {route.api.label} Regional and have its quota raised."
            self._stack.refusals.append(Refusal(target.function.label, timeout, why, fix, "trigger.gateway_timeout_s"))
        return timeout.read(
            lambda s: s, limits.REST_TIMEOUT_S if route.is_rest or is_websocket else limits.HTTP_TIMEOUT_S
        )

    def _add_throttle(self, trigger: DeclaredTrigger, route: Route) -> None:
        stated = self._throttles[route.api]
        own = stated.get(route.key or "", [])
        for of_event in filter(None, map(_throttle, route.integration.each("RouteSettings"))):  # over its API's
            own = [(own or [of_event])[0] | {key: one for key, one in of_event.items() if one.stated}]
        throttles = own or stated.get(_EVERY_ROUTE, [])
        name = (route.api or route.integration).label
        values = {tuple(one.value for one in throttle.values()) for throttle in throttles}
        unplaced = None in stated or (route.key is None and set(stated) - {_EVERY_ROUTE})
        if unplaced or len(values) > 1 or any(doubt_in(*each) for each in values):
            what = "Its throttle cannot be resolved, or differs between its stages"
            supply = "Give the function's trigger.throttle"
            place = next(iter(throttles or next(iter(stated.values()))))["rate_per_s"].place
            trigger.limits.append(unread_limit(f"{name}.ThrottlingRateLimit", what, place, first=supply))
        elif own:
            trigger.wiring |= {f"trigger.throttle.{key}": one for key, one in own[0].items()}
        elif throttles:
            self.apis[name] = throttles[0]
            trigger.wiring["trigger.api"] = throttles[0]["rate_per_s"].implying(name)

    def _add_authorizer(self, trigger: DeclaredTrigger, route: Route) -> None:
        if not (written := route.authorizer) or not written.has("AuthorizerUri"):  # such as Cognito's, or a JWT's
            return
        default_s = limits.AUTHORIZER_CACHE_S[0] if route.is_rest or written.terraform else 0.0
        cache_s = written.get("AuthorizerResultTtlInSeconds").read(as_number, default_s)
        if written not in self._authorizers or not cache_s.known:
            what = "The authorizer's function is not in the template, or its cache cannot be resolved"
            trigger.limits.append(unread_limit(written.label, what, written.place))
            return
        trigger.authorizer = self._authorizers[written]
        function = written.get("AuthorizerUri").implying(trigger.authorizer.target.function.label)
        trigger.wiring |= {"trigger.authorizer.function": function, "trigger.authorizer.cache_s": cache_s}

    def _stage_settings(self) -> Iterator[tuple[Resource | None, str | None, Resource]]:
        """Each API, with the key of a route, and a part that may hold a throttle for it."""
        stack = self._stack
        stages = [
            (api, api) for api in stack.of(cfn.REST_API, cfn.HTTP_API) if api.shorthand
        ]  # SAM's API is its stage too
        for stage in stack.of("ApiGateway::Stage", "ApiGateway::Deployment", "ApiGatewayV2::Stage"):
            api = stack.find(stage["RestApiId"] or stage["ApiId"], cfn.REST_API, cfn.HTTP_API)
            stages += [(api, one) for one in (stage, *stage.each("StageDescription")) if api]
        for api, stage in stages:
            yield from ((api, _EVERY_ROUTE, one) for one in (stage, *stage.each("DefaultRouteSettings")))
            for one in stage.each("MethodSettings"):
                yield api, route_key(one["HttpMethod"] or "*", one["ResourcePath"] or "*"), one
            for one in stage.each("RouteSettings"):
                if stage.terraform or not isinstance(one.body, dict):
                    yield api, None if doubt_in(one["RouteKey"]) else text_of(one["RouteKey"]), one
                else:
                    yield from ((api, key, replace(one, body=body)) for key, body in one.body.items())
        for settings in stack.of("ApiGateway::MethodSettings"):  # Terraform's, for a path such as orders/GET
            path, _, method = text_of(settings["MethodPath"]).rpartition("/")
            api = stack.find(settings["RestApiId"], cfn.REST_API)
            yield from ((api, route_key(method, path), one) for one in settings.each("Settings"))


def _throttle(written: Resource) -> Settings:
    """Terraform writes -1 for a limit that is not set. What is not set is the account's."""
    if not isinstance(written.body, dict | Unknown):
        return {}
    rate, burst = (written.get(f"Throttling{key}Limit").read(as_number) for key in ("Rate", "Burst"))
    rate, burst = (one.holding(one.value if one.stated and one.value != -1 else None) for one in (rate, burst))
    if rate.value is None and burst.value is None:
        return {}
    return {"rate_per_s": rate.read(float, limits.GATEWAY_RATE_PER_S), "burst": burst.read(int, limits.GATEWAY_BURST)}


def _kind(integration: Resource) -> str | None:
    """A header can make the call asynchronous. None if the caller, or a mapping template, decides."""
    for header, value in as_mapping(as_document(integration["RequestParameters"])).items():
        if header.lower().endswith(".x-amz-invocation-type") and value != "'RequestResponse'":
            return "async" if value == "'Event'" else None
    templates = [text_of(text).lower() for text in texts_in(integration["RequestTemplates"])]
    return None if any("x-amz-invocation-type" in text for text in templates) else "sync"


def _is_edge_optimized(api: Resource) -> bool:
    """That is the default."""
    words = list(texts_in([api["EndpointConfiguration"], api["Parameters.endpointConfigurationTypes"]]))
    return "EDGE" in words or not words
