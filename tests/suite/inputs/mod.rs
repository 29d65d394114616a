//! Events and files as users have them.

mod addresses;
mod damage;
mod files;
mod fixtures;
mod formats;
mod init;
mod registry;
mod topics;
