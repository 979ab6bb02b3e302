//! What the label `server` means on each rule's alerts.

use crate::base::labels::SENDER;
use crate::diagnosis::condition::Kind;

#[derive(Clone, Copy, PartialEq)]
pub enum ServerLabel {
    /// It is part of what the alert is about, so another server makes another alert.
    Subject,
    /// It says whose silence covers the alert. It may be learnt late, so it is no part of the alert's identity.
    Blamed,
    /// `Blamed` on an alert that has this other label, and otherwise `Subject`.
    BlamedBeside(&'static str),
}

impl ServerLabel {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::NodeUnreachable
            | Kind::ReplicationErrors
            | Kind::StoreErrors
            | Kind::DiskFilling
            | Kind::SchemaDrift
            | Kind::TableNotLoaded
            | Kind::RecoveryUnfinished => Self::Subject,
            // A full disk is of a server, and the other causes are of a table.
            Kind::InsertsRefused => Self::BlamedBeside("zookeeper_path"),
            Kind::SendsStuck => Self::BlamedBeside(SENDER),
            _ => Self::Blamed,
        }
    }
}
