//! Which servers and ensemble members the operator means.

use std::collections::BTreeSet;
use std::fmt;

use crate::base::text::{printable, some_of};
use crate::model::view::{Server, View};

/// A wrong call.
#[derive(Debug, PartialEq)]
pub enum NameError {
    Unknown(String),
    Ambiguous(String),
}

impl fmt::Display for NameError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unknown(message) | Self::Ambiguous(message)) = self;
        formatter.write_str(&printable(message))
    }
}

impl std::error::Error for NameError {}

#[derive(Debug, Default)]
pub struct Named {
    pub servers: BTreeSet<String>,
    pub members: BTreeSet<String>,
    /// Names that no server has, though one that has never answered may.
    pub unresolved: BTreeSet<String>,
    /// Replica names that were found. A server of another shard, which has never answered, may have them too.
    pub replica_names: BTreeSet<String>,
}

impl Named {
    /// No names mean every server.
    pub fn resolve(view: &View<'_>, names: &[String]) -> Result<Self, NameError> {
        let mut named = Self::default();
        if names.is_empty() {
            named.servers.extend(view.servers.iter().map(|server| server.name().to_owned()));
        }
        for name in names {
            if let Some(server) = at_address(view, name) {
                named.servers.insert(server.to_owned());
            } else if is_member(view, name) {
                named.members.insert(name.clone());
            } else {
                named.add_by_replica_name(view, name)?;
            }
        }
        Ok(named)
    }

    fn add_by_replica_name(&mut self, view: &View<'_>, name: &str) -> Result<(), NameError> {
        match with_replica_name(view, name).as_slice() {
            [] if nameless_servers(view).is_empty() => {
                let servers = view.servers.iter().map(|server| match server.macro_value("replica") {
                    Some(replica) => format!("{} ({replica})", server.name()),
                    None => server.name().to_owned(),
                });
                let known =
                    some_of(servers.chain(view.setup.members().map(|(_, member)| member.to_owned())), 12);
                return Err(NameError::Unknown(format!(
                    "no server or ensemble member is named {name}; there are: {known}"
                )));
            }
            [] => _ = self.unresolved.insert(name.to_owned()),
            [server] => {
                self.servers.insert((*server).to_owned());
                self.replica_names.insert(name.to_owned());
            }
            several => {
                let servers = some_of(several.iter().copied(), 12);
                return Err(NameError::Ambiguous(format!(
                    "several servers are named {name}, so give one of: {servers}"
                )));
            }
        }
        Ok(())
    }
}

/// Whether a server or an ensemble member of this cluster is known by the name.
pub fn knows(view: &View<'_>, name: &str) -> bool {
    has_address(view, name) || !with_replica_name(view, name).is_empty()
}

pub fn has_address(view: &View<'_>, name: &str) -> bool {
    at_address(view, name).is_some() || is_member(view, name)
}

/// Those that have never answered, and so have never told their replica names.
pub fn nameless_servers<'a>(view: &View<'a>) -> Vec<&'a str> {
    let names = view.servers.iter().map(|server| server.name());
    names.filter(|name| view.snapshot.server.remembered(name).is_none()).collect()
}

fn is_member(view: &View<'_>, name: &str) -> bool {
    view.setup.members().any(|(_, member)| member == name)
}

/// A server with two addresses is known by one of them.
fn at_address<'a>(view: &View<'a>, name: &str) -> Option<&'a str> {
    let identity = |name: &str| view.snapshot.server.remembered(name).map(|info| (&info.uuid, &info.macros));
    let mut names = view.servers.iter().map(|server| server.name());
    names.clone().find(|known| known.eq_ignore_ascii_case(name)).or_else(|| {
        let wanted = identity(name)?;
        names.find(|known| identity(known) == Some(wanted))
    })
}

/// The macro decides. Tables may also spell their replica names out.
fn with_replica_name<'a>(view: &View<'a>, name: &str) -> Vec<&'a str> {
    let matching = |has_name: &dyn Fn(Server<'a>) -> bool| -> Vec<&'a str> {
        view.servers.iter().filter(|server| has_name(**server)).map(|server| server.name()).collect()
    };
    let by_macro = matching(&|server| server.macro_value("replica") == Some(name));
    if !by_macro.is_empty() {
        return by_macro;
    }
    matching(&|server| {
        let listing = view.snapshot.replicas.remembered(server.name());
        listing.is_some_and(|listing| listing.replicas.iter().any(|replica| *replica.replica_name == *name))
    })
}
