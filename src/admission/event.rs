//! What a request tells admission, at its start, its end, or a moment in between.

use http::StatusCode;

use crate::{
    clock::Seconds,
    labels::{GrpcStatus, MethodLabel, RawLabels},
    schema::{FamilyMask, LabelMask},
};

/// Why a request did not run to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Incomplete {
    Cancelled,
    Error,
    Panic,
}

impl Incomplete {
    pub(super) const ALL: [Self; 3] = [Self::Cancelled, Self::Error, Self::Panic];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Error => "error",
            Self::Panic => "panic",
        }
    }
}

/// How a request is going, which decides what it vouches for and which share it draws on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Nothing is known yet.
    Running,
    /// It has answered 2xx, and may yet fail.
    Streaming,
    /// It ended with a 2xx, and nothing else says that it failed.
    Served,
    /// The same with a 1xx or 3xx.
    Redirected,
    /// A 4xx, or a gRPC code that blames the client.
    Rejected,
    Failed,
}

impl Stage {
    pub(super) fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Streaming)
    }

    /// Whether it earns its values a series.
    pub(super) fn admits(self) -> bool {
        matches!(self, Self::Served | Self::Redirected)
    }
}

/// All of an event but its texts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    /// The families that it writes to.
    pub(crate) families: FamilyMask,
    /// The dynamic labels whose values it proposes.
    pub(crate) values: LabelMask,
    pub(crate) method: MethodLabel,
    /// A callback made the route up, so it has to earn its series.
    pub(crate) route_is_dynamic: bool,
    pub(crate) status: Option<StatusCode>,
    pub(crate) grpc: GrpcStatus,
    pub(crate) incomplete: Option<Incomplete>,
    pub(crate) stage: Stage,
}

impl Head {
    /// All of it in two words, which are cheaper to hash and compare than its fields.
    pub(crate) fn packed(&self) -> [u64; 2] {
        let status = self.status.map_or(0, |status| status.as_u16());
        let incomplete = self.incomplete.map_or(3, |reason| reason as u64);
        let rest = u64::from(self.values.bits())
            | u64::from(status) << 16
            | u64::from(self.method.bits()) << 32
            | u64::from(self.grpc.bits()) << 40
            | (self.stage as u64) << 48
            | incomplete << 56
            | u64::from(self.route_is_dynamic) << 63;
        [self.families.bits(), rest]
    }

    /// Of a request that has no response yet, and writes to nothing.
    pub(crate) fn running(method: MethodLabel) -> Self {
        Self {
            families: FamilyMask::default(),
            values: LabelMask::default(),
            method,
            route_is_dynamic: false,
            status: None,
            grpc: GrpcStatus::NONE,
            incomplete: None,
            stage: Stage::Running,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub(crate) head: Head,
    pub(crate) raw: &'a RawLabels,
    /// When its request began.
    pub(crate) started: Seconds,
}
