use axum::{Router, extract::WebSocketUpgrade, response::Response, routing::get};
use tower_meter::RequestMetrics;

pub fn routes() -> Router {
    Router::new().route("/chat", get(chat))
}

async fn chat(request: RequestMetrics, upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async move |mut socket| {
        let _session = request.session();
        while let Some(Ok(_message)) = socket.recv().await {}
    })
}
