//! The example gateway and a Rust SDK, against llama.cpp's server. `.ci/llama` prepares and runs this.

use std::{env, process::Command};

use super::clients::check_against_clients;
use crate::support::*;

#[tokio::test]
#[ignore = "needs llama.cpp and a model: run .ci/llama"]
async fn the_token_totals_are_those_that_the_clients_were_told() {
    let [server, model, sdk_check] =
        ["LLAMA_SERVER", "LLAMA_MODEL", "SDK_CHECK"].map(|name| env::var(name).expect(name));
    let (_, address) = listen().await;
    let mut command = Command::new(server);
    command.args(["--model", &model, "--host", "127.0.0.1", "--port", &address.port().to_string()]);
    command.args(
        "--alias small --threads 1 --parallel 1 --ctx-size 512 --embeddings --pooling mean"
            .split(' '),
    );
    let _server = Process::spawn(command.args(["--verbosity", "1"]));
    eventually("the model to load", async || {
        let mut client = Client::try_connect(address, Protocol::Http1).await.ok()?;
        client.send(call("GET /health").0).await.ok().filter(|health| health.status() == 200)
    })
    .await;

    for told in check_against_clients(address).await {
        let generates = told.route != "/v1/embeddings";
        assert!(told.input_tokens > 0 && (told.output_tokens > 0) == generates, "{told:?}");
        // A model that was converted wrongly gives tokens too, but no sense.
        assert_eq!(told.text.contains("Paris"), generates, "{told:?}");
    }

    let status = Command::new(sdk_check).arg(format!("http://{address}")).status().unwrap();
    assert!(status.success());
}
