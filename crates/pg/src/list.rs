//! An array as an argument. pgrx would copy one of any size, and a null that takes one bit there
//! takes up to 24 bytes in a `Vec`.

use pgrx::PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED;
use pgrx::callconv::{Arg, ArgAbi};
use pgrx::datum::UnboxDatum;
use pgrx::nullable::Nullable;
use pgrx::pg_sys::Datum;
use pgrx::pgrx_sql_entity_graph::metadata::{
    ArgumentError, ReturnsError, ReturnsRef, SqlMappingRef, SqlTranslatable, TypeOrigin,
};
use pgrx::{Array, FromDatum};

use crate::datum;
use crate::error::Error;

/// Room for all the scripts that the table of migrations may hold.
const MAX_MEGABYTES: usize = 128;
const MAX_LENGTH: usize = 100_000;

pub struct List<T>(Vec<Option<T>>);

impl<T> IntoIterator for List<T> {
    type Item = Option<T>;
    type IntoIter = std::vec::IntoIter<Option<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

// SAFETY: in SQL it is what a `Vec` is.
unsafe impl<T: SqlTranslatable> SqlTranslatable for List<T> {
    const TYPE_IDENT: &'static str = Vec::<T>::TYPE_IDENT;
    const TYPE_ORIGIN: TypeOrigin = Vec::<T>::TYPE_ORIGIN;
    const ARGUMENT_SQL: Result<SqlMappingRef, ArgumentError> = Vec::<T>::ARGUMENT_SQL;
    const RETURN_SQL: Result<ReturnsRef, ReturnsError> = Vec::<T>::RETURN_SQL;
}

// SAFETY: each method takes one argument, and copies it.
unsafe impl<'fcx, T> ArgAbi<'fcx> for List<T>
where
    for<'array> T: UnboxDatum<As<'array> = T> + 'array,
{
    unsafe fn unbox_arg_unchecked(argument: Arg<'_, 'fcx>) -> Self {
        // SAFETY: the caller promises an array of `T`.
        unsafe { Self::unbox_nullable_arg(argument) }.into_option().expect("the function is strict")
    }

    unsafe fn unbox_nullable_arg(argument: Arg<'_, 'fcx>) -> Nullable<Self> {
        // SAFETY: the caller promises an array of `T` or a null.
        let array = unsafe {
            argument.unbox_arg_using_from_datum().and_then(|array: Datum| {
                datum::require_at_most(array, MAX_MEGABYTES, "an array argument");
                Array::<T>::from_datum(array, false)
            })
        };
        let copy = |array: Array<T>| {
            if array.len() > MAX_LENGTH {
                let message = format!("an array argument has {} elements", array.len());
                Error::new(ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
                    .hint(format!("Use at most {MAX_LENGTH}."))
                    .raise();
            }
            Self(array.iter().collect())
        };
        array.map(copy).into()
    }
}
