"""Imports of files, and their profiles. proto/edmd/v1/file_imports.proto explains every field."""

from collections.abc import Iterator
from typing import Unpack

import grpc

from edmd.v1 import file_imports_pb2 as pb
from edmd.v1.file_imports_pb2_grpc import FileImportServiceStub
from edmd_client.command_channel import entries
from edmd_client.import_records import DroppedRow, FileImport, ImportProfile, UndoneImport
from edmd_client.messages import to_message, to_record
from edmd_client.records import WriteOptions


class Imports:
    """`Client.import_file` makes an import."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = FileImportServiceStub(channel)

    def list(self, *, page_size: int | None = None) -> Iterator[FileImport]:
        """Newest first."""
        request = to_message(pb.ListFileImportsRequest, page_size=page_size)
        return (to_record(FileImport, one) for one in entries(self._stub.ListFileImports, request))

    def undo(
        self, import_id: str, *, reason: str | None = None, **options: Unpack[WriteOptions]
    ) -> UndoneImport:
        request = to_message(
            pb.UndoFileImportRequest, import_id=import_id, reason=reason, **options
        )
        return to_record(UndoneImport, self._stub.UndoFileImport(request))

    def dropped_rows(
        self, *, import_id: str | None = None, delivery_id: str | None = None, page_size: int = 1000
    ) -> Iterator[DroppedRow]:
        """All rows that one import or one delivery left out."""
        request = to_message(
            pb.ListDroppedRowsRequest,
            import_id=import_id,
            delivery_id=delivery_id,
            page_size=page_size,
        )
        return (to_record(DroppedRow, one) for one in entries(self._stub.ListDroppedRows, request))

    def profiles(self) -> Iterator[ImportProfile]:
        answer = self._stub.ListImportProfiles(pb.ListImportProfilesRequest())
        return (to_record(ImportProfile, one) for one in answer.profiles)

    def set_profile(self, profile: ImportProfile, **options: Unpack[WriteOptions]) -> bool:
        """Returns whether it takes the place of another."""
        request = to_message(pb.SetImportProfileRequest, profile=profile, **options)
        return bool(self._stub.SetImportProfile(request).existed)

    def delete_profile(self, name: str, **options: Unpack[WriteOptions]) -> bool:
        """Returns whether there was one."""
        request = to_message(pb.DeleteImportProfileRequest, name=name, **options)
        return bool(self._stub.DeleteImportProfile(request).existed)
