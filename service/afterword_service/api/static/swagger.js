// Starts Swagger UI. Its default validator is another host, so that is turned off.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", validatorUrl: null, tryItOutEnabled: true, defaultModelsExpandDepth: 0 });
