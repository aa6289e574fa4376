//! gRPC's health service, and calls to any path with tonic's client.

use std::net::SocketAddr;

use super::*;
use tonic::{
    Code, Request,
    body::Body,
    client::{Grpc, GrpcService},
    transport::Channel,
};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_server::{Health, HealthServer},
};
use tonic_prost::ProstCodec;

pub const CHECK: &str = "/grpc.health.v1.Health/Check";
pub const WATCH: &str = "/grpc.health.v1.Health/Watch";

/// Answers a check with the code whose number is the service's name, and never if it is no number.
/// A watch gets one message. Then it ends with such a code, or stays open.
pub struct Obedient;

pub fn health() -> HealthServer<Obedient> {
    HealthServer::new(Obedient)
}

type Answer<T> = Result<tonic::Response<T>, tonic::Status>;

#[tonic::async_trait]
impl Health for Obedient {
    type WatchStream =
        futures_util::stream::BoxStream<'static, Result<HealthCheckResponse, tonic::Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Answer<HealthCheckResponse> {
        match request.into_inner().service.parse().map(Code::from_i32) {
            Ok(Code::Ok) => Ok(HealthCheckResponse::default().into()),
            Ok(code) => Err(tonic::Status::new(code, "as asked")),
            Err(_) => std::future::pending().await,
        }
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Answer<Self::WatchStream> {
        use futures_util::{StreamExt, stream};

        let first = stream::iter([Ok(HealthCheckResponse::default())]);
        let code = request.into_inner().service.parse().map(Code::from_i32);
        let failure = stream::iter(code.ok().map(|code| Err(tonic::Status::new(code, "as asked"))));
        Ok(first.chain(failure).chain(stream::pending()).boxed().into())
    }
}

/// It connects at its first call.
pub fn channel(address: SocketAddr) -> Channel {
    Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy()
}

/// Calls `path`, asks for the code `wanted`, and returns the one that the caller gets.
pub async fn call_for<C>(channel: &C, path: &str, wanted: Code) -> Code
where
    C: GrpcService<Body, ResponseBody: Send + 'static, Error: std::fmt::Debug> + Clone,
    <C::ResponseBody as hyper::body::Body>::Error: Into<BoxError>,
{
    let mut client = Grpc::new(channel.clone());
    client.ready().await.unwrap();
    let request = Request::new(HealthCheckRequest { service: (wanted as i32).to_string() });
    let codec = ProstCodec::<_, HealthCheckResponse>::default();
    let answer = client.unary(request, path.parse().unwrap(), codec).await;
    answer.map_or_else(|status| status.code(), |_| Code::Ok)
}
