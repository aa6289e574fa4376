use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower_meter::{BuildError, Metrics};

pub fn client(metrics: &Metrics) -> Result<ClientWithMiddleware, BuildError> {
    let layer = metrics.client_layer("warehouse", ["/stock/{item}"])?;
    Ok(ClientBuilder::new(reqwest::Client::new()).with(layer).build())
}
