"""The routes of REST and HTTP APIs, however they are declared: as resources, as SAM's events, or in OpenAPI."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from lambdalab.aws import cfn
from lambdalab.templates.resources import Property, Resource
from lambdalab.templates.stack import Stack
from lambdalab.templates.values import Block, Unknown, as_list, as_mapping, doubt_in, section, text_of
from lambdalab.templates.yaml_file import document_in

AUTHORIZERS = ("ApiGateway::Authorizer", "ApiGatewayV2::Authorizer")
_HTTP_INTEGRATION = "ApiGatewayV2::Integration"
_MOST_PATH_PARTS = 100
_IN_OPENAPI = ["TimeoutInMillis", "RequestParameters", "RequestTemplates", "ResponseTransferMode", "Uri"]
_IN_OPENAPI += ["AuthorizerUri", "AuthorizerResultTtlInSeconds"]
_OPENAPI_NAMES = {key: key[0].lower() + key[1:] for key in _IN_OPENAPI}
_SAM_NAMES = {"AuthorizerUri": "FunctionArn", "AuthorizerResultTtlInSeconds": "Identity.ReauthorizeEvery"}


class Route(NamedTuple):
    """One way through an API to `uri`. `key` is as in "GET /orders", or None if it cannot be told."""

    api: Resource | None
    is_rest: bool
    integration: Resource
    uri: Property
    key: str | None = None
    authorizer: Resource | None = None


class Routes:
    """Every route of a stack. `authorizers` are all that it declares, and `unread` the APIs that may have more."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self.unread: set[Resource] = set()
        self._definitions = {api: self._definition(api) for api in stack.of(cfn.REST_API, cfn.HTTP_API)}
        self._named = {api: dict(self._authorizers_of(api)) for api in self._definitions}
        self.authorizers = [*stack.of(*AUTHORIZERS), *(one for own in self._named.values() for one in own.values())]
        defined = [route for api in self._definitions for route in self._defined(api)]
        self.all = [*self._of_rest_apis(), *self._of_http_apis(), *defined, *self._of_events(defined)]

    def _definition(self, api: Resource) -> dict[str, Any]:
        definition = document_in(api["Body"], api.place) if api.has("Body") else {"paths": {}}
        paths = as_mapping(definition).get("paths", getattr(definition, "rest", None) or {})
        if api.has("BodyS3Location") or doubt_in(definition, paths, getattr(paths, "rest", None)):
            self.unread.add(api)
        return as_mapping(definition)

    def _authorizers_of(self, api: Resource) -> Iterator[tuple[str, Resource]]:
        """Those that are written inside an API, by their names."""
        definition = self._definitions[api]
        schemes = section(definition, "securityDefinitions")
        schemes = schemes | section(definition.get("components"), "securitySchemes")
        written = {
            name: (as_mapping(one).get("x-amazon-apigateway-authorizer"), _OPENAPI_NAMES)
            for name, one in schemes.items()
        }
        written |= {name: (one, _SAM_NAMES) for name, one in as_mapping(api["Auth.Authorizers"]).items()}
        for name, (body, names) in written.items():
            type_ = AUTHORIZERS[api.type == cfn.HTTP_API]
            yield name, replace(self._inside(api, body, names), type=type_, name=f"authorizer {name} of {api.label}")

    def _inside(self, api: Resource, body: Any, names: dict[str, str]) -> Resource:
        place = body.place if isinstance(body, Block) else api.get("Body").place
        return replace(api, body=body, place=place, terraform=False, renamed=names, name=api.label)

    def _authorizer_named(self, api: Resource | None, name: Any) -> Resource | None:
        return self._named[api].get(text_of(name or api["Auth.DefaultAuthorizer"])) if api else None

    def _defined(self, api: Resource) -> Iterator[Route]:
        definition = self._definitions[api]
        if api.has("Target"):
            yield Route(api, False, api, api.get("Target"), "$default")
        for path, methods in section(definition, "paths").items():
            for verb, method in as_mapping(methods).items():
                if body := as_mapping(method).get("x-amazon-apigateway-integration"):
                    integration = self._inside(api, body, _OPENAPI_NAMES)
                    security = as_list(method.get("security", definition.get("security")))
                    names = [name for one in security for name in as_mapping(one)] or [""]
                    authorizer = next(filter(None, (self._authorizer_named(api, name) for name in names)), None)
                    key = route_key(verb.replace("x-amazon-apigateway-any-method", "ANY"), path)
                    yield Route(api, api.type == cfn.REST_API, integration, integration.get("Uri"), key, authorizer)

    def _of_events(self, defined: list[Route]) -> Iterator[Route]:
        """SAM leaves alone an integration that the API's own definition holds."""
        targets = [(route.api, self._stack.target(route.uri.value)) for route in defined]
        integrated = {(api, target.function) for api, target in targets if target}
        for event in self._stack.of("Serverless::ApiEvent", "Serverless::HttpApiEvent"):
            api = next(iter(self._stack.mentioned(event["ApiId"], cfn.REST_API, cfn.HTTP_API)), None)
            target = self._stack.target(event["Uri"])
            if target and ((api, target.function) not in integrated or event.has("TimeoutInMillis")):
                key = route_key(event["Method"], event["Path"]) if event.has("Path") else "$default"
                authorizer = self._authorizer_named(api, event["Auth.Authorizer"])
                yield Route(api, "Http" not in event.type, event, event.get("Uri"), key, authorizer)

    def _of_rest_apis(self) -> Iterator[Route]:
        stack = self._stack
        methods = {}
        for method in stack.of("ApiGateway::Method"):
            methods[text_of(method["ResourceId"]), text_of(method["HttpMethod"])] = method
            yield from (self._rest_route(method, integration) for integration in method.each("Integration"))
        for integration in stack.of("ApiGateway::Integration"):  # which Terraform declares apart
            named = stack.mentioned([integration["HttpMethod"], integration["ResourceId"]], "ApiGateway::Method")
            alike = methods.get((text_of(integration["ResourceId"]), text_of(integration["HttpMethod"])), integration)
            yield self._rest_route(named[0] if named else alike, integration)

    def _rest_route(self, method: Resource, integration: Resource) -> Route:
        find, parts, parent = self._stack.find, list[str](), method["ResourceId"]
        while (resource := find(parent, "ApiGateway::Resource")) and len(parts) < _MOST_PATH_PARTS:
            parts, parent = [text_of(resource["PathPart"]), *parts], resource["ParentId"]
        path = "/" + "/".join(parts) if find(parent, cfn.REST_API) else Unknown("its parent is not in the template")
        api, authorizer = find(method["RestApiId"], cfn.REST_API), find(method["AuthorizerId"], *AUTHORIZERS)
        return Route(api, True, integration, integration.get("Uri"), route_key(method["HttpMethod"], path), authorizer)

    def _of_http_apis(self) -> Iterator[Route]:
        find, routes = self._stack.find, self._stack.of("ApiGatewayV2::Route")
        routed = [(one, route) for route in routes if (one := find(route["Target"], _HTTP_INTEGRATION))]
        reached = {integration for integration, _ in routed}
        unrouted = [(one, one) for one in self._stack.of(_HTTP_INTEGRATION) if one not in reached]
        for integration, route in routed + unrouted:
            key = route["RouteKey"] if isinstance(route["RouteKey"], str) else None
            api, authorizer = find(integration["ApiId"], cfn.HTTP_API), find(route["AuthorizerId"], *AUTHORIZERS)
            yield Route(api, False, integration, integration.get("IntegrationUri"), key, authorizer)


def route_key(method: Any, path: Any) -> str | None:
    """A stage's settings write each slash of a path as ~1."""
    if doubt_in(method, path) or None in (method, path):
        return None
    if text_of(path).strip("/") == "$default":
        return "$default"
    return f"{text_of(method).upper()} /{text_of(path).replace('~1', '/').strip('/')}"
