//! Servers, migrations, routers and moves.
