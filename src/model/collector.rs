//! The collectors by name: what each one's targets are, and what it builds on.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CollectorId {
    Discovery,
    Server,
    Members,
    StoreProbe,
    Replicas,
    Counters,
    Topology,
    Queue,
    Sessions,
    Settings,
    Mutations,
    BrokenParts,
    Disks,
    PartCounts,
    Sends,
    Loading,
    Marks,
    Origins,
    Znodes,
    Ddl,
    Databases,
    Locks,
    ObjectSample,
    DataScan,
    Verification,
}

/// What a collector's targets are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Cluster,
    /// Every URL, though two may lead to one server.
    Address,
    Server,
    Ensemble,
    Member,
    Store,
}

/// A collector may build on what earlier stages have read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Stage {
    Discovery,
    Reach,
    State,
    Detail,
    Identity,
    Znodes,
    Audit,
}

impl CollectorId {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn scope(self) -> Scope {
        self.place().0
    }

    pub fn stage(self) -> Stage {
        self.place().1
    }

    fn place(self) -> (Scope, Stage) {
        match self {
            Self::Discovery => (Scope::Cluster, Stage::Discovery),
            Self::Server => (Scope::Address, Stage::Reach),
            Self::Members => (Scope::Member, Stage::Reach),
            Self::StoreProbe => (Scope::Store, Stage::Reach),
            Self::Replicas | Self::Counters | Self::Topology => (Scope::Server, Stage::State),
            Self::Queue | Self::Sessions | Self::Settings | Self::Mutations | Self::BrokenParts => {
                (Scope::Server, Stage::Detail)
            }
            Self::Loading | Self::Marks => (Scope::Server, Stage::Detail),
            Self::Sends => (Scope::Server, Stage::Detail),
            Self::Disks => (Scope::Server, Stage::Detail),
            Self::PartCounts => (Scope::Server, Stage::Identity),
            Self::Origins => (Scope::Cluster, Stage::Identity),
            Self::Znodes => (Scope::Ensemble, Stage::Znodes),
            Self::Ddl | Self::Databases => (Scope::Cluster, Stage::Znodes),
            Self::Locks | Self::Verification => (Scope::Ensemble, Stage::Audit),
            Self::ObjectSample | Self::DataScan => (Scope::Store, Stage::Audit),
        }
    }
}
